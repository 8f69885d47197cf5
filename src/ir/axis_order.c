#include "ir/axis_order.h"

axis_order unpack_order(int32_t digits) {
    axis_order order = {0};
    for (int32_t rest = digits; rest && order.rank < MAX_RANK; rest /= 10) order.rank++;
    for (int axis = order.rank; axis--; digits /= 10) order.of[axis] = digits % 10 - 1;
    return order;
}

int32_t pack_order(axis_order order) {
    int32_t digits = 0;
    for (int axis = 0; axis < order.rank; axis++) digits = 10 * digits + order.of[axis] + 1;
    return digits;
}

axis_order invert_order(axis_order order) {
    axis_order inverse = {order.rank};
    for (int axis = 0; axis < order.rank; axis++) inverse.of[order.of[axis]] = axis;
    return inverse;
}

axis_order moving_axis(int rank, int axis, int place) {
    axis_order order = {rank};
    for (int i = 0; i < rank; i++) {
        const int among_the_rest = i - (i > place);
        order.of[i] = i == place ? axis : among_the_rest + (among_the_rest >= axis);
    }
    return order;
}
