/* Draws the Mandelbrot set, a tile a task.
 *
 *     grid push mandelbrot.c -- -lpng
 *     grid call mandelbrot.render 900 500 > mandelbrot.png */
#include <grid/client.h>
#include <grid/task.h>

#include <math.h>
#include <png.h>
#include <stdlib.h>

GRID_MODULE("mandelbrot", "1.0.0");

enum { TILE = 64, RGB = 3, SIDE_MAX = 4096, STEPS_MAX = 1000 };

/* The set is black, and a point outside it is coloured by how soon it escapes. */
static void paint(double x, double y, uint8_t *pixel)
{
    double real = 0, imaginary = 0;
    for (int step = 0; step < STEPS_MAX; step++) {
        double next = real * real - imaginary * imaginary + x;
        imaginary = 2 * real * imaginary + y;
        real = next;
        double size = real * real + imaginary * imaginary;
        if (size > 65536) {
            double phase = 0.9 * sqrt(fmax(step + 2 - log2(log2(size)), 0));
            for (int colour = 0; colour < RGB; colour++)
                pixel[colour] = (uint8_t)(140 - 115 * cos(phase + 0.55 * colour - 0.9));
            return;
        }
    }
}

static uint64_t tiles_in(uint64_t pixels)
{
    return (pixels + TILE - 1) / TILE;
}

/* Tiles are numbered by rows, and those at the edges overhang. */
static struct grid_bytes tile(uint64_t width, uint64_t height, uint64_t number)
{
    static uint8_t pixels[TILE][TILE][RGB];
    uint64_t left = width ? number % tiles_in(width) * TILE : 0,
             top = width ? number / tiles_in(width) * TILE : 0;
    double scale = fmax(3.2 / (double)width, 2.4 / (double)height);
    memset(pixels, 0, sizeof pixels);
    for (uint64_t row = 0; row < TILE; row++)
        for (uint64_t column = 0; column < TILE; column++)
            paint(((double)(left + column) - (double)(width - 1) / 2) * scale - 0.7,
                  ((double)(top + row) - (double)(height - 1) / 2) * scale, pixels[row][column]);
    return grid_bytes_of(pixels, sizeof pixels);
}
GRID_FUNCTION(tile, bytes, u64, u64, u64);
GRID_TASK_FLAGS(tile, GRID_IDEMPOTENT);

static enum grid_status place_next(struct grid_map *map, uint8_t *corner, size_t stride)
{
    struct grid_reply *reply;
    struct grid_bytes pixels = {0};
    enum grid_status status = grid_map_next(map, GRID_FOREVER, &reply);
    if (status == GRID_OK)
        status = grid_result_read(grid_reply_bytes(reply), GRID_BYTES, &pixels);
    for (size_t row = 0, size = pixels.size / TILE; status == GRID_OK && row < TILE; row++)
        memcpy(corner + row * stride, (const uint8_t *)pixels.data + row * size, size);
    free((void *)pixels.data);
    grid_reply_free(reply);
    return status;
}

/* The largest picture's tiles all fit in a map's window. */
static enum grid_status draw(uint64_t width, uint64_t height, uint8_t *canvas, size_t stride)
{
    struct grid_map *map;
    uint64_t across = tiles_in(width), count = across * tiles_in(height);
    enum grid_status status =
        grid_map_open(grid_task_client(grid_task_current()), "mandelbrot.tile", NULL, &map);
    for (uint64_t i = 0; status == GRID_OK && i < count; i++)
        status = grid_map_put_arguments(
            map, "yuuu", (union grid_scalar[]){{.u64 = width}, {.u64 = height}, {.u64 = i}});
    for (uint64_t i = 0; status == GRID_OK && i < count; i++)
        status = place_next(map, canvas + (i / across * stride + i % across * RGB) * TILE, stride);
    grid_map_close(map);
    return status;
}

static struct grid_bytes render(uint64_t width, uint64_t height)
{
    struct grid_task *task = grid_task_current();
    if (width < 1 || width > SIDE_MAX || height < 1 || height > SIDE_MAX) {
        grid_task_fail(task, "each side must be 1 to %d pixels", SIDE_MAX);
        return grid_bytes_text("");
    }
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)width,
                       .height = (png_uint_32)height,
                       .format = PNG_FORMAT_RGB};
    size_t stride = tiles_in(width) * TILE * RGB, size = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *canvas = grid_alloc(stride * tiles_in(height) * TILE), *file = grid_alloc(size);
    if (!canvas || !file || draw(width, height, canvas, stride) != GRID_OK)
        grid_task_fail(task, "%s", grid_last_error());
    else if (!png_image_write_to_memory(&image, file, &size, 0, canvas, (png_int_32)stride, NULL))
        grid_task_fail(task, "%s", image.message);
    return grid_bytes_of(file, size);
}
GRID_FUNCTION(render, bytes, u64, u64);
GRID_TASK_FLAGS(render, GRID_IDEMPOTENT);
