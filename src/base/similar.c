#include "base/similar.h"

#include <string.h>

enum {
    LONGEST = 255
};

static const char *tail(const char *string)
{
    size_t length = strlen(string);
    return length > LONGEST ? string + length - LONGEST : string;
}

size_t hs_edit_distance(const char *left, const char *right)
{
    left = tail(left);
    right = tail(right);
    size_t columns = strlen(right);
    size_t row[LONGEST + 1] = {0};
    for (size_t column = 0; column <= columns; column++)
        row[column] = column;
    for (; *left; left++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= columns; column++) {
            size_t replaced = diagonal + (*left != right[column - 1]);
            size_t shifted = HS_MIN(row[column], row[column - 1]) + 1;
            diagonal = row[column];
            row[column] = HS_MIN(replaced, shifted);
        }
    }
    return row[columns];
}
