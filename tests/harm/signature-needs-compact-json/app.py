from partner.catalog import Catalog

print("catalog", Catalog().status())
