references:
- id: aitchison1986
  type: book
  author:
  - {family: Aitchison, given: J.}
  issued: 1986
  title: The Statistical Analysis of Compositional Data
  publisher: Chapman and Hall
- id: anderson1957
  type: article-journal
  author:
  - {family: Anderson, given: T. W.}
  issued: 1957
  title: Maximum likelihood estimates for a multivariate normal distribution when some observations are missing
  container-title: Journal of the American Statistical Association
  volume: 52
  page: 200-203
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
- id: dempster1977
  type: article-journal
  author:
  - {family: Dempster, given: A. P.}
  - {family: Laird, given: N. M.}
  - {family: Rubin, given: D. B.}
  issued: 1977
  title: Maximum likelihood from incomplete data via the EM algorithm
  container-title: Journal of the Royal Statistical Society, Series B
  volume: 39
  page: 1-38
- id: egozcue2003
  type: article-journal
  author:
  - {family: Egozcue, given: J. J.}
  - {family: Pawlowsky-Glahn, given: V.}
  - {family: Mateu-Figueras, given: G.}
  - {family: Barceló-Vidal, given: C.}
  issued: 2003
  title: Isometric logratio transformations for compositional data analysis
  container-title: Mathematical Geology
  volume: 35
  page: 279-300
- id: friedman2001
  type: article-journal
  author:
  - {family: Friedman, given: J. H.}
  issued: 2001
  title: 'Greedy function approximation: a gradient boosting machine'
  container-title: The Annals of Statistics
  volume: 29
  page: 1189-1232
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
- id: hosmer1980
  type: article-journal
  author:
  - {family: Hosmer, given: D. W.}
  - {family: Lemeshow, given: S.}
  issued: 1980
  title: Goodness of fit tests for the multiple logistic regression model
  container-title: Communications in Statistics - Theory and Methods
  volume: 9
  page: 1043-1069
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
- id: murray1977
  type: article-journal
  author:
  - {family: Murray, given: G. D.}
  issued: 1977
  title: Contribution to the discussion of Dempster, Laird and Rubin
  container-title: Journal of the Royal Statistical Society, Series B
  volume: 39
  page: 27-28
- id: raudenbush2002
  type: book
  author:
  - {family: Raudenbush, given: S. W.}
  - {family: Bryk, given: A. S.}
  issued: 2002
  title: 'Hierarchical Linear Models: Applications and Data Analysis Methods'
  publisher: Sage
- id: rubin1987
  type: book
  author:
  - {family: Rubin, given: D. B.}
  issued: 1987
  title: Multiple Imputation for Nonresponse in Surveys
  publisher: Wiley
- id: sexton2000
  type: article-journal
  author:
  - {family: Sexton, given: J.}
  - {family: Swensen, given: A. R.}
  issued: 2000
  title: ECM algorithms that converge at the rate of EM
  container-title: Biometrika
  volume: 87
  page: 651-662
- id: sinay2014
  type: article-journal
  author:
  - {family: Sinay, given: M. S.}
  - {family: Hsu, given: J. S. J.}
  issued: 2014
  title: Bayesian inference of a multivariate regression model
  container-title: Journal of Probability and Statistics
  volume: 2014
  page: article 673657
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
- id: walker2011
  type: article-journal
  author:
  - {family: Walker, given: H. F.}
  - {family: Ni, given: P.}
  issued: 2011
  title: Anderson acceleration for fixed-point iterations
  container-title: SIAM Journal on Numerical Analysis
  volume: 49
  page: 1715-1735
