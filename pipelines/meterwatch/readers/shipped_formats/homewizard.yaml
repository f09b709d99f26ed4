name: HomeWizard
header: [time, Import T1 kWh, Import T2 kWh, Export T1 kWh, Export T2 kWh]
columns:
  timestamp: time
  kwh: [Import T1 kWh, Import T2 kWh]
  export_kwh: [Export T1 kWh, Export T2 kWh]
values: register
