/* Functions of arrays that have a dtype and a shape. */
#include <grid/client.h>
#include <grid/task.h>

#include <stdlib.h>

GRID_MODULE("matrices", "1.0.0");

static struct grid_ndarray same(struct grid_ndarray given)
{
    return given;
}
GRID_FUNCTION(same, array, array);

static struct grid_ndarray multiply(struct grid_ndarray a, struct grid_ndarray b)
{
    if (!grid_ndarray_expect(a, GRID_DTYPE_F64, 2) || !grid_ndarray_expect(b, GRID_DTYPE_F64, 2))
        return a;
    size_t rows = a.shape[0], inner = a.shape[1], columns = b.shape[1];
    const double *left = a.data, *right = b.data;
    double *product = grid_alloc(rows * columns * sizeof *product);
    for (size_t i = 0; product && inner == b.shape[0] && i < rows * columns; i++)
        for (size_t k = 0; k < inner; k++)
            product[i] += left[i / columns * inner + k] * right[k * columns + i % columns];
    return (struct grid_ndarray){GRID_DTYPE_F64, 2, {rows, columns}, product};
}
GRID_FUNCTION(multiply, array, array, array);

/* What C sees of the field "it", and the array itself, built anew. */
static struct grid_value describe(struct grid_value given)
{
    struct grid_ndarray array = grid_value_ndarray(grid_value_get(given, "it"));
    struct grid_value shape[GRID_NDIM_MAX];
    for (unsigned i = 0; i < array.ndim; i++)
        shape[i] = grid_i64((int64_t)array.shape[i]);
    size_t size = grid_ndarray_count(array) * grid_dtype_size(array.dtype);
    return GRID_OBJECT(grid_field("dtype", grid_str(grid_dtype_name(array.dtype))),
                       grid_field("shape", grid_array(shape, array.ndim)),
                       grid_field("bytes", grid_blob(grid_bytes_of(array.data, size))),
                       grid_field("is_aligned", grid_bool((uintptr_t)array.data % 16 == 0)),
                       grid_field("built", grid_value_from_ndarray(array)),
                       grid_field("kept", grid_keep(grid_value_get(given, "it"))));
}
GRID_FUNCTION(describe, value, value);

/* As it would be written for a list. */
static double sum(struct grid_value numbers)
{
    double total = 0;
    for (size_t i = 0; i < grid_value_count(numbers); i++)
        total += grid_value_f64(grid_value_at(numbers, i));
    return total;
}
GRID_FUNCTION(sum, f64, value);

static struct grid_ndarray flawed(int64_t flaw)
{
    double local[2] = {1, 2}, *volatile hidden = local;
    static const double lasting[2];
    return (struct grid_ndarray){flaw == 0 ? 0 : GRID_DTYPE_F64,
                                 flaw == 1 ? 33 : 2,
                                 {2, flaw == 2 ? SIZE_MAX : 1},
                                 flaw == 3   ? NULL
                                 : flaw == 4 ? hidden
                                             : lasting};
}
GRID_FUNCTION(flawed, array, i64);

GRID_STUB(call_same, "matrices.same", array, array);
GRID_STUB(call_same_value, "shapes.same_value", value, value);

static struct grid_value through_stubs(struct grid_ndarray given)
{
    struct grid_client *client = grid_task_client(grid_task_current());
    struct grid_ndarray array;
    struct grid_value lone = grid_null();
    if (call_same(client, given, &array) == GRID_OK) {
        call_same_value(client, grid_value_from_ndarray(array), &lone);
        free((void *)array.data);
    }
    struct grid_value list = GRID_ARRAY(lone);
    grid_value_free(lone);
    return list;
}
GRID_FUNCTION(through_stubs, value, array);

static struct grid_value square(int64_t corner)
{
    const int64_t elements[] = {5, 6, 7, corner};
    return GRID_ARRAY(
        grid_value_from_ndarray((struct grid_ndarray){GRID_DTYPE_I64, 2, {2, 2}, elements}));
}
GRID_FUNCTION(square, value, i64);
