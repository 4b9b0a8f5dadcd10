from links.checker import Checker

checker = Checker()
print(sum(checker.exists(f"report-{number}.pdf") for number in range(6)), "files exist")
for line in checker.explain_failures():
    print(line)
