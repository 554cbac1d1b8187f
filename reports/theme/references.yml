references:
- id: aitchison1986
  type: book
  author:
  - {family: Aitchison, given: J.}
  issued: 1986
  title: The Statistical Analysis of Compositional Data
  publisher: Chapman and Hall
- id: barnard1999
  type: article-journal
  author:
  - {family: Barnard, given: J.}
  - {family: Rubin, given: D. B.}
  issued: 1999
  title: Small-sample degrees of freedom with multiple imputation
  container-title: Biometrika
  volume: 86
  page: 948-955
- id: bartlett2015
  type: article-journal
  author:
  - {family: Bartlett, given: J. W.}
  - {family: Seaman, given: S. R.}
  - {family: White, given: I. R.}
  - {family: Carpenter, given: J. R.}
  issued: 2015
  title: "Multiple imputation of covariates by fully conditional specification: accommodating the substantive model"
  container-title: Statistical Methods in Medical Research
  volume: 24
  page: 462-487
- id: gilula2006
  type: article-journal
  author:
  - {family: Gilula, given: Z.}
  - {family: McCulloch, given: R. E.}
  - {family: Rossi, given: P. E.}
  issued: 2006
  title: A direct approach to data fusion
  container-title: Journal of Marketing Research
  volume: 43
  page: 73-83
- id: hron2010
  type: article-journal
  author:
  - {family: Hron, given: K.}
  - {family: Templ, given: M.}
  - {family: Filzmoser, given: P.}
  issued: 2010
  title: Imputation of missing values for compositional data using classical and robust methods
  container-title: Computational Statistics & Data Analysis
  volume: 54
  page: 3095-3107
- id: leonard1992
  type: article-journal
  author:
  - {family: Leonard, given: T.}
  - {family: Hsu, given: J. S. J.}
  issued: 1992
  title: Bayesian inference for a covariance matrix
  container-title: The Annals of Statistics
  volume: 20
  page: 1669-1696
- id: little1988
  type: article-journal
  author:
  - {family: Little, given: R. J. A.}
  issued: 1988
  title: A test of missing completely at random for multivariate data with missing values
  container-title: Journal of the American Statistical Association
  volume: 83
  page: 1198-1202
- id: little2002
  type: book
  author:
  - {family: Little, given: R. J. A.}
  - {family: Rubin, given: D. B.}
  issued: 2002
  title: Statistical Analysis with Missing Data
  publisher: Wiley
- id: liuli
  type: document
  author:
  - {family: Liu, given: B.}
  - {family: Li, given: W.}
  title: Imputing missing compositional data in the simplex (in Chinese; title descriptive)
  publisher: Dazhou Vocational and Technical College
- id: mathworks
  type: document
  author:
  - {family: MathWorks}
  title: Maximum likelihood estimation with missing data
  publisher: Financial Toolbox documentation
- id: meng1993
  type: article-journal
  author:
  - {family: Meng, given: X.-L.}
  - {family: Rubin, given: D. B.}
  issued: 1993
  title: 'Maximum likelihood estimation via the ECM algorithm: a general framework'
  container-title: Biometrika
  volume: 80
  page: 267-278
- id: muller2013
  type: article-journal
  author:
  - {family: Müller, given: U. K.}
  issued: 2013
  title: Risk of Bayesian inference in misspecified models, and the sandwich covariance matrix
  container-title: Econometrica
  volume: 81
  page: 1805-1849
- id: rubin1987
  type: book
  author:
  - {family: Rubin, given: D. B.}
  issued: 1987
  title: Multiple Imputation for Nonresponse in Surveys
  publisher: Wiley
- id: sinay2014
  type: article-journal
  author:
  - {family: Sinay, given: M. S.}
  - {family: Hsu, given: J. S. J.}
  issued: 2014
  title: Bayesian inference of a multivariate regression model
  container-title: Journal of Probability and Statistics
- id: tatsuoka1988
  type: book
  author:
  - {family: Tatsuoka, given: M. M.}
  issued: 1988
  title: 'Multivariate Analysis: Techniques for Educational and Psychological Research'
  publisher: Macmillan
- id: vanbuuren2011
  type: article-journal
  author:
  - {family: van Buuren, given: S.}
  - {family: Groothuis-Oudshoorn, given: K.}
  issued: 2011
  title: 'mice: multivariate imputation by chained equations in R'
  container-title: Journal of Statistical Software
  volume: 45
  page: 1-67
