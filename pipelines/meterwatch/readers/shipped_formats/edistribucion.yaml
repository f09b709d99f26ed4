name: e-distribución
header: [CUPS, Fecha, Hora, AE_kWh, REAL/ESTIMADO]
columns: {meter_id: CUPS, date: Fecha, time: Hora, kwh: AE_kWh, estimated: REAL/ESTIMADO}
minutes: 60  # hours are numbered from 1, up to 25 on the day that clocks go back
dates: day-first
