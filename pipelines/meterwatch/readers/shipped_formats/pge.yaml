name: PG&E
header: [TYPE, DATE, START TIME, END TIME, USAGE (kWh), COST, NOTES]
columns: {date: DATE, time: START TIME, end: END TIME, kwh: USAGE (kWh), notes: NOTES}
ignore: [TYPE, COST]
values: net
