name: SDG&E net use
header: [Meter Number, Date, Start Time, Duration, Consumed]
columns: {meter_id: Meter Number, date: Date, time: Start Time, duration: Duration, kwh: Consumed}
values: net
dates: month-first
