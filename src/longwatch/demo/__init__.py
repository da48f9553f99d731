"""`longwatch demo`, and the scripted model and scratch home that the tests share with it."""
