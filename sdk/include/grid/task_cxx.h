/* How <grid/task.h> calls a C++ function whose types are the containers of <grid/cxx.h>. */
#include <grid/task.h>

#if defined(__cplusplus) && !defined(GRID_TASK_CXX_H)
#define GRID_TASK_CXX_H

#include <grid/cxx.h>

#include <utility>

/* The latest from grid_keep, which is known not to be freed. */
/* NOLINTNEXTLINE(misc-definitions-in-headers): being weak, it is one variable */
__attribute__((weak, visibility("hidden"))) const void *grid_latest_copy_;

#pragma GCC visibility push(hidden)

namespace grid_
{
inline span keep(span items, size_t item_size)
{
    void *copy = grid_alloc(items.count * item_size + 1);
    if (copy && items.count > 0)
        memcpy(copy, items.data, items.count * item_size);
    return {copy, items.count};
}

template <typename C, typename Container> span keep(const Container &items)
{
    if (is_cut_short<C>(items))
        grid_task_fail(grid_task_current(),
                       "its result holds a zero byte, which a str cannot: declare it as bytes");
    return keep({items.data(), items.size()}, sizeof *items.data());
}

/* The C type of such items. */
const char *c_type(const char *);
grid_bytes c_type(const unsigned char *);
grid_f64s c_type(const double *);
grid_f32s c_type(const float *);
grid_i64s c_type(const int64_t *);
grid_i32s c_type(const int32_t *);

/* The usual container of a C type, or void if it has none. */
template <typename C> struct usual {
    using type = void;
};
template <> struct usual<const char *> {
    using type = std::string;
};
template <> struct usual<grid_bytes> {
    using type = std::vector<unsigned char>;
};
template <> struct usual<grid_f64s> {
    using type = std::vector<double>;
};
template <> struct usual<grid_f32s> {
    using type = std::vector<float>;
};
template <> struct usual<grid_i64s> {
    using type = std::vector<int64_t>;
};
template <> struct usual<grid_i32s> {
    using type = std::vector<int32_t>;
};

template <typename C> using usual_t = typename usual<C>::type;
template <typename C>
using has_items = std::integral_constant<bool, !std::is_void<usual_t<C>>::value ||
                                                   std::is_same<C, grid_ndarray>::value>;

/* Picking. Only a whole type selects from an overload set, so each likely one is tried in turn. A
 * style is a number whose digits say how the result, the arrays and the texts are written. */

enum { STYLE_COUNT = 2 * 3 * 4 };

template <int digit, typename C, typename Container = usual_t<C>> struct form {
    using type = std::conditional_t<
        digit == 0, C,
        std::conditional_t<digit == 1, Container,
                           std::conditional_t<digit == 2, const Container &, text_view>>>;
};
template <int digit, typename C> struct form<digit, C, void> {
    using type = C;
};

template <int style, typename C>
using parameter =
    typename form<std::is_same<C, const char *>::value ? style / 6 : style / 2 % 3, C>::type;

template <int style> struct rank : rank<style + 1> {
};
template <> struct rank<STYLE_COUNT> {
};
using first = rank<-1>;

template <typename Declared, int style = 0> struct picker;

template <typename Result, typename... Arguments, int style>
struct picker<Result(Arguments...), style> : picker<Result(Arguments...), style + 1> {
    using picker<Result(Arguments...), style + 1>::pick;
    using styled = typename form<style % 2, Result>::type(parameter<style, Arguments>...);

    /* A generic lambda converts to a pointer and not to a reference, so it gets the C types. A
     * later style that comes to those too must take the same, or a noexcept function is ambiguous.
     */
    static constexpr bool is_c = std::is_same<styled, Result(Arguments...)>::value;

    static styled *pick(std::conditional_t<is_c, styled *, styled &> function, rank<style>)
    {
        return function;
    }
};

template <typename Result, typename... Arguments> struct picker<Result(Arguments...), STYLE_COUNT> {
    /* A function that is not overloaded may mix the styles. */
    template <typename Returned, typename... Parameters>
    static auto pick(Returned (*function)(Parameters...), rank<STYLE_COUNT>)
    {
        return function;
    }

    template <typename Lambda>
    static auto pick(Lambda lambda, first) -> decltype((void)&Lambda::operator(), +lambda)
    {
        return +lambda;
    }
};

/* Calling */

template <typename C, typename Written> struct fits {
    static constexpr bool value =
        std::is_same<C, std::decay_t<Written>>::value || holds<C, std::decay_t<Written>>::value;
};

template <bool... truths>
using all = std::is_same<std::integer_sequence<bool, true, truths...>,
                         std::integer_sequence<bool, truths..., true>>;

template <typename Declared, typename Function, typename = void> struct matches : std::false_type {
};

template <typename Result, typename... Arguments, typename Returned, typename... Parameters>
struct matches<Result(Arguments...), Returned(Parameters...),
               std::enable_if_t<sizeof...(Arguments) == sizeof...(Parameters)>>
    : all<fits<Result, Returned>::value, fits<Arguments, Parameters>::value...,
          std::is_convertible<std::decay_t<Parameters>, Parameters>::value...> {
};

template <typename C> constexpr size_t item_size()
{
    return sizeof(typename usual_t<C>::value_type);
}

/* False, having failed the task, if a result is found to lie in a container that has gone. */
inline bool lasts(const void *data, size_t size, const void *frame)
{
    return data == __atomic_exchange_n(&grid_latest_copy_, nullptr, __ATOMIC_RELAXED) ||
           !grid_task_check_result_ ||
           grid_task_check_result_(grid_task_current(), data, size, frame);
}

inline bool lasts(const char *text, const void *frame)
{
    return text && lasts(text, SIZE_MAX, frame);
}

inline bool lasts(const grid_ndarray &array, const void *frame)
{
    return array.data &&
           lasts(array.data, grid_ndarray_count(array) * grid_dtype_size(array.dtype), frame);
}

template <typename C> bool lasts(C result, const void *frame)
{
    span items = grid_::span_of(result);
    return items.data && lasts(items.data, items.count * item_size<C>(), frame);
}

template <typename C> C copy_of(C result)
{
    return view<C>(keep(grid_::span_of(result), item_size<C>()));
}

inline grid_ndarray copy_of(grid_ndarray array)
{
    array.data = keep({array.data, grid_ndarray_count(array)}, grid_dtype_size(array.dtype)).data;
    return array;
}

/* Each gives the result in memory that outlasts the call. Unless the arguments
 * are plain, it may point into a container that was made for one. */
template <typename C, bool is_plain> C finish(const C &result, const void *const &frame)
{
    return grid_::lasts(result, frame) && !is_plain ? grid_::copy_of(result) : result;
}

template <typename C, bool is_plain, typename Container>
std::enable_if_t<holds<C, Container>::value, C> finish(const Container &result,
                                                       const void *const &frame)
{
    bool is_view = std::is_trivially_destructible<Container>::value;
    return is_view && !lasts(result.data(), result.size(), frame) ? C{} : view<C>(keep<C>(result));
}

/* The function's local variables lie below *frame, and its arguments' containers above. */
template <typename Function, typename... Arguments>
__attribute__((noinline)) decltype(auto) call(const void **frame, Function *function,
                                              Arguments &&...arguments)
{
    *frame = __builtin_frame_address(0);
    return function(std::forward<Arguments>(arguments)...);
}

/* NOLINTBEGIN(misc-non-private-member-variables-in-classes) */
template <typename Declared, typename Function, bool = matches<Declared, Function>::value>
struct adapter;

template <typename Result, typename... Arguments, typename Returned, typename... Parameters>
struct adapter<Result(Arguments...), Returned(Parameters...), true> {
    Returned (*function)(Parameters...);

    Result run(std::false_type, Arguments... arguments) const
    {
        return function(convert<std::decay_t<Parameters>>(arguments)...);
    }

    Result run(std::true_type, Arguments... arguments) const
    {
        constexpr bool is_plain = all<std::is_same<Arguments, Parameters>::value...>::value;
        const void *frame = nullptr;
        return finish<Result, is_plain>(
            grid_::call(&frame, function, convert<std::decay_t<Parameters>>(arguments)...), frame);
    }

    Result operator()(Arguments... arguments) const
    {
        return run(has_items<Result>(), arguments...);
    }
};

template <typename Result, typename... Arguments, typename Function>
struct adapter<Result(Arguments...), Function, false> {
    static_assert(matches<Result(Arguments...), Function>::value,
                  "the type of the function differs from the one declared: each must be the C "
                  "type, or its std::vector, std::string or std::string_view, by value or by const "
                  "reference");
    Function *function;

    Result operator()(Arguments...) const
    {
        return {};
    }
};
/* NOLINTEND(misc-non-private-member-variables-in-classes) */

template <typename Declared, typename Returned, typename... Parameters>
adapter<Declared, Returned(Parameters...)> adapt(Returned (*function)(Parameters...))
{
    return {function};
}
} // namespace grid_

#pragma GCC visibility pop

template <typename Items>
static auto grid_keep(const Items &items) -> decltype(grid_::c_type(items.data()))
{
    using C = decltype(grid_::c_type(items.data()));
    grid_::span copy = grid_::keep<C>(items);
    __atomic_store_n(&grid_latest_copy_, copy.data, __ATOMIC_RELAXED);
    return grid_::view<C>(copy);
}

template <typename = void> static grid_ndarray grid_keep(const grid_ndarray &array)
{
    grid_ndarray copy = grid_::copy_of(array);
    __atomic_store_n(&grid_latest_copy_, copy.data, __ATOMIC_RELAXED);
    return copy;
}

#endif
