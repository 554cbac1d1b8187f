stocks: [IBM, AAPL, MSFT, XRX, ADBE, AMZN, GOOGL, DELL]
months: 240
share: 0.5
repetitions: 400
imputations: 10
seed: 0
