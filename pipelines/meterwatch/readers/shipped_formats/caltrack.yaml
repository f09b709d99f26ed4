name: CalTRACK
header: [SPID, SA, UOM, DIR, DATE, RS, APCT, NAICS]  # and a column per slot
columns: {meter_id: SPID, date: DATE, unit: UOM, direction: DIR}
ignore: [SA, RS, APCT, NAICS]
directions: {D: import, R: export}  # delivered and received
