"""Names and units as the CF conventions want them."""

import re
import unicodedata
from collections.abc import Collection

_SPELLINGS = {
    "degree_Celsius": "°c degc deg_c c degree_c degrees_c degree_celsius celsius",
    "degree_Fahrenheit": "°f degf deg_f",
    "degree": "° deg degree degrees",
    "degrees_north": "°n degn degree_north degrees_north",
    "degrees_east": "°e dege degree_east degrees_east",
    "1": "1 psu pss-78 ph ntu ftu fnu rfu au",
    "percent": "% percent",
    "1e-6": "ppm",
    "1e-9": "ppb",
    "count": "count counts",
    "dbar": "db dbar decibar",
    "V": "volt volts",
    "knot": "kn kt knot knots",
    "ft": "feet ft",
}
_KNOWN = {
    spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_TERM = r"([pnumcdhk]?(m|s|g|L|l|mol|V|A|S|Pa|bar|atm|W|Hz|K|sr)|min|h|d|day|psi|Torr)(\^?-?\d)?"
_STANDARD = (
    (r"(water_|sea_)?temp(erature)?", "degree_Celsius", "sea_water_temperature"),
    (r"sst", "degree_Celsius", "sea_surface_temperature"),
    (r"air_temp(erature)?", "degree_Celsius", "air_temperature"),
    (r"sal(inity)?", "1", "sea_water_practical_salinity"),
    (r"cond(uctivity)?", "S/m mS/cm", "sea_water_electrical_conductivity"),
    (r"sound_(speed|velocity)", "m/s", "speed_of_sound_in_sea_water"),
    (r"wind(_speed)?", "m/s knot", "wind_speed"),
    (r"oxygen|o2", "umol/L", "mole_concentration_of_dissolved_molecular_oxygen_in_sea_water"),
    (r"oxygen|o2", "umol/kg", "moles_of_oxygen_per_unit_mass_in_sea_water"),
    (r"nitrate", "umol/L", "mole_concentration_of_nitrate_in_sea_water"),
    (r"chl|chlorophyll", "ug/L mg/m3", "mass_concentration_of_chlorophyll_in_sea_water"),
    (r"fco2", "uatm", "fugacity_of_carbon_dioxide_in_sea_water"),
)


def udunits(unit: str) -> str | None:
    """The unit as UDUNITS reads it, or None where that is not certain."""
    text = unicodedata.normalize("NFKC", unit).replace("μ", "u").replace("−", "-").strip()
    text = re.sub(r"^([num])M$", r"\1mol/L", text)
    if known := _KNOWN.get(text.lower().replace(" ", "_")):
        return known
    return text if re.fullmatch(rf"(1|{_TERM})([ /]{_TERM})*", text) else None


def standard_name(name: str, unit: str | None) -> str | None:
    """Only where the name and the unit together leave little doubt."""
    quantity = re.sub(r"_(corrected|predicted|filled)$", "", name.lower())
    for pattern, units, standard in _STANDARD:
        if re.fullmatch(pattern, quantity) and unit in units.split():
            return standard
    return None


def variable_name(name: str, taken: Collection[str]) -> str:
    """Letters, digits and underscores, starting with a letter, and unlike others in any case."""
    legal = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:200]
    legal = legal if legal[:1].isalpha() else f"v_{legal}"
    while legal.lower() in map(str.lower, taken):
        legal += "_2"
    return legal
