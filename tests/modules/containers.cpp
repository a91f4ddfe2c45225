// C++ functions of the standard containers.
#include <grid/client.h>
#include <grid/task.h>

#include <algorithm>
#include <numeric>

GRID_MODULE("containers", "1.0.0");

using doubles = std::vector<double>;

static doubles scale(const doubles &numbers, double factor)
{
    doubles scaled;
    for (double number : numbers)
        scaled.push_back(number * factor);
    return scaled;
}
GRID_FUNCTION(scale, f64s, f64s, f64);

template <typename Type> static Type same(Type given)
{
    return given;
}
GRID_FUNCTION_AS(same_f32s, same<std::vector<float>>, f32s, f32s);
GRID_FUNCTION_AS(same_i64s, same<std::vector<int64_t>>, i64s, i64s);
GRID_FUNCTION_AS(same_i32s, same, i32s, i32s);
GRID_FUNCTION_AS(same_bytes, same<std::vector<std::byte>>, bytes, bytes);
GRID_FUNCTION_AS(same_view, same<std::string_view>, str, str);
GRID_FUNCTION_AS(as_text, same<std::string>, str, bytes);
GRID_FUNCTION_AS(
    generic, [](auto numbers) { return numbers.count; }, u64, f64s);

// NOLINTNEXTLINE(performance-unnecessary-value-param)
static std::string join(std::string a, const std::string &b, std::string_view c, const char *d)
{
    return a + b + std::string(c) + d;
}
GRID_FUNCTION(join, str, str, str, str, str);

static double total(const doubles &numbers) noexcept
{
    return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

static double total(const std::vector<int32_t> &numbers)
{
    return -std::accumulate(numbers.begin(), numbers.end(), 0);
}

static std::string total(std::string_view text)
{
    return std::to_string(text.size());
}
GRID_FUNCTION_AS(total_f64s, total, f64, f64s);
GRID_FUNCTION_AS(total_i32s, total, f64, i32s);
GRID_FUNCTION_AS(total_str, total, str, str);

GRID_FUNCTION_AS(
    tail, [](const std::string &text) { return text.c_str() + 1; }, str, str);

static grid_f64s head(const doubles &numbers)
{
    return {numbers.data(), 1};
}
GRID_FUNCTION(head, f64s, f64s);

static grid_f64s in_static(uint64_t count)
{
    static doubles numbers;
    numbers.assign(count, 0.5);
    return {numbers.data(), count};
}
GRID_FUNCTION(in_static, f64s, u64);

// The compiler must not see that these are gone, or it may put anything in their place.
template <typename Type> static Type *hide(Type *pointer)
{
    asm volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

static grid_f64s gone(uint64_t count, bool grows)
{
    doubles numbers(grows ? 0 : count, 0.5);
    while (numbers.size() < count)
        numbers.push_back(0.5);
    return {hide(numbers.data()), count};
}
GRID_FUNCTION(gone, f64s, u64, bool);

static grid_ndarray column(const doubles &numbers, int64_t way)
{
    doubles local = numbers;
    grid_ndarray array = {GRID_DTYPE_F64, 2, {numbers.size(), 1}, hide(local.data())};
    if (way == 0)
        array.data = numbers.data();
    return way == 1 ? grid_keep(array) : array;
}
GRID_FUNCTION(column, array, f64s, i64);

static const char *gone_text(uint64_t count)
{
    std::string text(count, '*');
    return hide(text.c_str());
}
GRID_FUNCTION(gone_text, str, u64);

static const char *gone_short(const std::string &word)
{
    std::string text = word + "!";
    return hide(text.c_str());
}
GRID_FUNCTION(gone_short, str, str);
GRID_FUNCTION_AS(
    gone_view, [](uint64_t count) { return std::string_view(gone_text(count), count); }, str, u64);

GRID_CXX_STUB(call_scale, "containers.scale", f64s, f64s, f64);
GRID_CXX_STUB(call_total, "containers.total_f64s", f64, f64s);
GRID_CXX_STUB(call_join, "containers.join", str, str, str, str, str);

static std::string through_stubs(const doubles &numbers, std::string word)
{
    std::replace(word.begin(), word.end(), '0', '\0');
    grid_client *client = grid_task_client(grid_task_current());
    doubles doubled;
    double sum = 0;
    std::string joined;
    if (call_scale(client, numbers, 2, &doubled) != GRID_OK ||
        call_total_with(client, nullptr, doubled, &sum) != GRID_OK ||
        call_join(client, word, "-", std::string_view("abc", 2), std::to_string(int(sum)),
                  &joined) != GRID_OK)
        return grid_last_error();
    return joined;
}
GRID_FUNCTION(through_stubs, str, f64s, bytes);

// NOLINTNEXTLINE(cert-err58-cpp): a worker constructs it as it loads the module
static const grid_value defaults =
    GRID_OBJECT(grid_field("unit", grid_str(std::string("USD").c_str())));

static grid_value rows(uint64_t count)
{
    std::vector<grid_value> made;
    for (uint64_t i = 0; i < count; i++)
        made.push_back(GRID_OBJECT(grid_field(std::to_string(i).c_str(), defaults)));
    return grid_array(made.data(), made.size());
}
GRID_FUNCTION(rows, value, u64);
