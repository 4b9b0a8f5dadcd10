from payroll.bank import Bank

bank = Bank()
print(sum(bank.is_open(number) for number in range(26)), "accounts open")
