name: Jemena
header: [NMI, METER SERIAL NUMBER, CON/GEN, DATE, "ESTIMATED?"]  # and a column per slot
columns: {meter_id: NMI, date: DATE, direction: CON/GEN, estimated: "ESTIMATED?"}
ignore: [METER SERIAL NUMBER]
