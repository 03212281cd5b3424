"""The protocol and the printed results of Stelmach's paper."""

REPEATS = 100
VALIDATION_ROWS = 10
MODELS = ("bagged-ols", "bagged-mlp", "bagged-trees")
GAS = ("ga1", "ga2", "ga3", "ga4")
WEIGHTINGS = ("w1", "w2", "w3", "w4", *GAS)
DISCUSSED = ("w1", "w2", "w3", "w4", "ga1")

TABLE_4 = {  # validation MAE of OLS, then of bagged OLS under each of DISCUSSED
    "computer": (42.34, 41.71, 40.60, 40.60, 41.94, 40.70),
    "concrete": (8.76, 8.77, 8.77, 8.75, 8.75, 8.69),
    "housing": (3.07, 3.08, 3.08, 3.08, 3.07, 3.01),
    "iris-setosa": (0.837, 0.831, 0.831, 0.831, 0.831, 0.830),
    "iris-versicolor": (0.089, 0.083, 0.083, 0.083, 0.083, 0.083),
    "iris-virginica": (0.223, 0.217, 0.217, 0.217, 0.217, 0.211),
}
DATASETS = (*(f"sim-{number}" for number in range(1, 10)), *TABLE_4)
