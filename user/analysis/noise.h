/* How far apart two means can be by chance. */
#ifndef ANALYSIS_NOISE_H
#define ANALYSIS_NOISE_H

#include <stddef.h>

/* The chance that any of a diff's intervals misses the truth. Each takes an equal part of it. */
#define NOISE_RISK 0.05

/* One value from each of some runs. A zeroed sample is empty. */
struct run_sample {
	size_t count;
	double mean, least, most;
	double squares; /* of the distances from the mean */
};

void run_sample_add(struct run_sample *sample, double value);

/* The distance from 0 that Student's t exceeds with the chance `risk`, on either side. */
double noise_student_t(double degrees_of_freedom, double risk);

/*
 * Half the confidence interval of the difference of the means. Both sides are taken to be equally
 * noisy, so that one can be a single run. It is 0 if both are.
 */
double noise_between_runs(const struct run_sample *a, const struct run_sample *b, double risk);

#endif
