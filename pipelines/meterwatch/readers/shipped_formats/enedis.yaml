name: Enedis load curve
header: [Horodate, Valeur]
columns: {timestamp: Horodate, kwh: Valeur}
default_unit: W
stamps: end
