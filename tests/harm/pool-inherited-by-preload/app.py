"""Checks that every price list can be loaded."""
from pricing.lists import PriceLists

print(len(PriceLists().load_all()), "price lists")
