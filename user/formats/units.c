#include "formats/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int decimals_for(double value)
{
	return value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
}

static struct quantity scaled(double value, double step, const char *const *units, size_t count)
{
	struct quantity quantity;
	size_t unit = 0;

	for (; value >= step - 0.5 && unit + 1 < count; unit++)
		value /= step;
	snprintf(quantity.text, sizeof(quantity.text), "%.*f %s",
		 unit && value != floor(value) ? decimals_for(value) : 0, value, units[unit]);
	return quantity;
}

struct quantity units_time(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };

	return scaled(ns, 1000, units, ARRAY_SIZE(units));
}

struct quantity units_bytes(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };

	return scaled(bytes, 1024, units, ARRAY_SIZE(units));
}

struct quantity units_plain(double value)
{
	struct quantity quantity;
	int decimals = value > 0 && value < 1 ? 1 - (int)floor(log10(value)) : decimals_for(value);

	snprintf(quantity.text, sizeof(quantity.text), "%.*f", decimals, value);
	return quantity;
}

bool units_parse_time(const char *text, int64_t *ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "us", 1e3 }, { "ms", 1e6 }, { "s", 1e9 },
		      { "", 1e9 },   { "m", 6e10 }, { "h", 3.6e12 } };
	char *unit;
	double value = strtod(text, &unit);

	for (size_t i = 0; unit != text && i < ARRAY_SIZE(units); i++)
		if (strcmp(unit, units[i].name) == 0 && value >= 0 &&
		    value * units[i].ns < 0x1p62) {
			*ns = llround(value * units[i].ns);
			return true;
		}
	return false;
}

bool units_parse_bytes(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "KMGT";
	char *unit;
	double value = strtod(text, &unit);
	const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	const char *rest = prefix ? unit + 1 + (unit[1] == 'i') : unit;

	value = ldexp(value, prefix ? 10 * (prefix - prefixes + 1) : 0);
	if (unit == text || (*rest && strcmp(rest, "B") != 0) || !(value >= 0 && value < 0x1p62))
		return false;
	*bytes = value;
	return true;
}
