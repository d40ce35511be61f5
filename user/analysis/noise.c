#include "analysis/noise.h"

#include <math.h>
#include <sys/param.h>

/* More would narrow an interval by little. */
enum { MOST_DEGREES = 200 };

void run_sample_add(struct run_sample *sample, double value)
{
	double distance = value - sample->mean;

	sample->least = sample->count ? MIN(sample->least, value) : value;
	sample->most = sample->count ? MAX(sample->most, value) : value;
	sample->mean += distance / ++sample->count;
	sample->squares += distance * (value - sample->mean);
}

/* The chance that |t| is below sqrt(degrees) tan(angle), which is a finite series. */
static double chance_within(int degrees, double angle)
{
	double cosine = cos(angle), term = degrees % 2 ? cosine : 1, sum = 0;

	for (int power = degrees % 2; power <= degrees - 2; power += 2) {
		sum += term;
		term *= cosine * cosine * (power + 1) / (power + 2);
	}
	return degrees % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double noise_student_t(double degrees_of_freedom, double risk)
{
	int degrees = MIN(MAX(degrees_of_freedom + 1e-6, 1), MOST_DEGREES);
	double low = 0, high = M_PI_2;

	for (int step = 0; step < 48; step++) {
		double middle = (low + high) / 2;

		*(chance_within(degrees, middle) < 1 - risk ? &low : &high) = middle;
	}
	return sqrt(degrees) * tan(low);
}

double noise_between_runs(const struct run_sample *a, const struct run_sample *b, double risk)
{
	if (!a->count || !b->count || a->count + b->count < 3)
		return 0;

	double degrees = a->count + b->count - 2, variance = (a->squares + b->squares) / degrees;

	return noise_student_t(degrees, risk) * sqrt(variance / a->count + variance / b->count);
}
