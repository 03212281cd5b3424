def loss(p):
    return (p["x"] - 1) ** 2 + abs(p["n"] - 4)
