/* Tasks that do what NumPy does for a peer's, for timing how large arrays travel. */
#include <grid/task.h>

GRID_MODULE("arrays", "1.0.0");

static double add(double x, double y)
{
    return x + y;
}
GRID_FUNCTION(add, f64, f64, f64);

static struct grid_ndarray same(struct grid_ndarray given)
{
    return given;
}
GRID_FUNCTION(same, array, array);

/* NumPy keeps eight partial sums too. */
static double total(struct grid_f64s numbers)
{
    double sums[8] = {0};
    size_t i = 0;
    for (; i + 8 <= numbers.count; i += 8)
        for (size_t lane = 0; lane < 8; lane++)
            sums[lane] += numbers.data[i + lane];
    for (; i < numbers.count; i++)
        sums[0] += numbers.data[i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}
GRID_FUNCTION(total, f64, f64s);
