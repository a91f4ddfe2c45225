// The SDK from C++.
#include <grid/client.h>
#include <grid/task.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

GRID_MODULE("modern", "1.0.0");

namespace geometry
{
inline double area(double side) noexcept
{
    return side * side;
}

inline double area(double width, double height)
{
    return width * height;
}
} // namespace geometry

GRID_FUNCTION_AS(square, geometry::area, f64, f64);
GRID_FUNCTION_AS(rectangle, geometry::area, f64, f64, f64);

GRID_STUB(call_rectangle, "modern.rectangle", f64, f64, f64);

static bool is_square(double width, double height)
{
    double area = 0;
    return call_rectangle(grid_task_client(grid_task_current()), width, height, &area) == GRID_OK &&
           area == geometry::area(width);
}
GRID_FUNCTION(is_square, bool, f64, f64);

static grid_status shout(grid_task *task, grid_bytes input)
{
    std::string text(static_cast<const char *>(input.data), input.size);
    if (text.empty())
        throw std::invalid_argument("nothing to shout");
    std::ios::sync_with_stdio(false);
    std::cout << "shouting " << text;
    text += '!';
    return grid_task_reply(task, grid_bytes_of(text.data(), text.size()));
}
GRID_TASK(shout, GRID_IDEMPOTENT);

static uint64_t use_files()
{
    std::FILE *nameless = std::tmpfile();
    if (!nameless || std::fputs("x", nameless) < 0 || std::fclose(nameless) != 0)
        throw std::runtime_error("no temporary file");
    std::ofstream("a") << "four";
    std::filesystem::copy_file("a", "b");
    return std::filesystem::file_size("b");
}
GRID_FUNCTION(use_files, u64);

GRID_FUNCTION_AS(
    total,
    [](grid_f64s numbers, double first) {
        return std::accumulate(numbers.data, numbers.data + numbers.count, first);
    },
    f64, f64s, f64);

// NOLINTNEXTLINE(cert-err58-cpp): a worker constructs it as it loads the module
static const std::map<std::string, double> rates = {{"EUR", 1.25}};

static grid_value convert(grid_value amount)
{
    double rate = rates.at(grid_value_str(grid_value_get(amount, "currency")));
    std::string unit = "US";
    return GRID_ARRAY(grid_f64(rate * grid_value_f64(grid_value_get(amount, "sum"))),
                      grid_str((unit + "D").c_str()));
}
GRID_FUNCTION(convert, value, value);

GRID_TASK_AS(hurl, [](grid_task *, grid_bytes) -> grid_status { throw 7; });

static grid_value point(double x)
{
    return GRID_OBJECT(grid_field("x", grid_f64(x)));
}
GRID_FUNCTION_AS(
    points, [] { return GRID_ARRAY(point(1), point(2)); }, value);
GRID_FUNCTION_AS(
    halves, [](uint64_t count) { return grid_keep(std::vector<double>(count, 0.5)); }, f64s, u64);
GRID_FUNCTION_AS(
    stars, [](uint64_t count) { return grid_keep(std::string(count, '*')); }, str, u64);
