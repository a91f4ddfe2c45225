#include "records.h"

#include <inttypes.h>

enum grid_status grid_record_fail(struct grid_record record)
{
    return grid_fail(GRID_ERR_DAMAGED, "stored record %#" PRIx64 " is malformed", record.id);
}
