from notify.sms import Gateway

gateway = Gateway()
for phone in ("+15550100", "+15550101", "+15550102"):
    gateway.text(phone, "Your parcel arrives today")
print("3 texts sent")
