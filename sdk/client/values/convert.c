/* Results and values that the caller owns. Each lies in one block, which starts where it points. */
#include <grid/binding.h>

#include <locale.h>
#include <stdlib.h>

#include "calls/result_types.h"
#include "wire/json.h"
#include "wire/scalar.h"
#include "wire/value.h"

static struct grid_value hand_over(struct grid_value value, struct grid_buffer *memory)
{
    if (value.kind < GRID_VALUE_STR)
        grid_buffer_fini(memory);
    return value;
}

static enum grid_status read_result(struct grid_bytes output, enum grid_type type,
                                    enum grid_ndarray_use ndarrays, void *result)
{
    struct grid_holding held = {.ndarrays = ndarrays};
    union grid_scalar scalar;
    GRID_TRY(grid_result_check(output, type));
    enum grid_status status = grid_result_hold(output, type, &held, &scalar);
    if (status != GRID_OK)
        grid_buffer_fini(&held.memory);
    else if (type == GRID_VALUE)
        *(struct grid_value *)result = hand_over(held.structure.value, &held.memory);
    else
        grid_holding_export(&held, type, scalar, result);
    return status;
}

enum grid_status grid_result_read(struct grid_bytes output, enum grid_type type, void *result)
{
    return read_result(output, type, GRID_NDARRAYS_COPIED, result);
}

static enum grid_status parse(struct grid_bytes text, bool lists_ndarrays, struct grid_value *value)
{
    struct grid_buffer memory = {0};
    enum grid_status status =
        grid_json_parse(text.size ? text : grid_bytes_text(""), &memory, value);
    if (status == GRID_OK && lists_ndarrays)
        status = grid_value_relist(value, &memory);
    *value = hand_over(status == GRID_OK ? *value : grid_null(), &memory);
    return status;
}

enum grid_status grid_value_parse_with_ndarrays_(struct grid_bytes text, struct grid_value *value)
{
    return parse(text, false, value);
}

/* Programs that were built with the first release would take an ndarray for an array of values, so
 * the symbols that they use give lists. */
GRID_API enum grid_status
first_grid_value_parse(struct grid_bytes text,
                       struct grid_value *value) __asm__("grid_value_parse");
enum grid_status first_grid_value_parse(struct grid_bytes text, struct grid_value *value)
{
    return parse(text, true, value);
}

GRID_API enum grid_status first_grid_result_read(struct grid_bytes output, enum grid_type type,
                                                 void *result) __asm__("grid_result_read");
enum grid_status first_grid_result_read(struct grid_bytes output, enum grid_type type, void *result)
{
    return read_result(output, type, GRID_NDARRAYS_AS_LISTS, result);
}

GRID_API enum grid_status first_grid_function_call(struct grid_client *client, const char *task,
                                                   const char *signature,
                                                   const union grid_scalar *arguments,
                                                   const void *options,
                                                   void *result) __asm__("grid_function_call");
enum grid_status first_grid_function_call(struct grid_client *client, const char *task,
                                          const char *signature, const union grid_scalar *arguments,
                                          const void *options, void *result)
{
    struct grid_call_options whole = {0};
    struct grid_value *value = result;
    struct grid_buffer memory = {0};
    if (options)
        memcpy(&whole, options, offsetof(struct grid_call_options, run_limit_ms));
    GRID_TRY(grid_function_call(client, task, signature, arguments, &whole, result));
    if (signature[0] != GRID_VALUE || value->kind < GRID_VALUE_ARRAY)
        return GRID_OK;
    struct grid_value given = *value;
    enum grid_status status = grid_value_relist(value, &memory);
    grid_value_free(given);
    *value = hand_over(status == GRID_OK ? *value : grid_null(), &memory);
    return status;
}

enum grid_status grid_encoded_value(struct grid_value value, struct grid_bytes *encoded)
{
    struct grid_buffer out = {0};
    enum grid_status status = grid_value_encode(&out, value, "the value", GRID_BODY_MAX);
    if (status != GRID_OK)
        grid_buffer_fini(&out);
    *encoded = grid_bytes_of(out.memory, out.end);
    return status;
}

/* The application's locale may write 1.5 as 1,5, which in JSON is two numbers. */
static enum grid_status print_json(struct grid_buffer *out, struct grid_value value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), own = uselocale(plain);
    enum grid_status status = grid_json_print(out, value);
    uselocale(own);
    freelocale(plain);
    return status;
}

/* Encoding it first finds what could not be printed, such as a field with no name. */
enum grid_status grid_value_format(struct grid_value value, char **text)
{
    struct grid_buffer out = {0};
    enum grid_status status = grid_value_encode(&out, value, "the value", GRID_BODY_MAX);
    grid_buffer_clear(&out);
    if (status == GRID_OK && (status = print_json(&out, value)) == GRID_OK) {
        grid_buffer_text(&out);
        status = grid_buffer_status(&out);
    }
    if (status != GRID_OK)
        grid_buffer_fini(&out);
    *text = (char *)out.memory;
    return status;
}
