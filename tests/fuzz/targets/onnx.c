// From the wire format through the importer and the passes to the kernels. A file of external data lies beside it.
#include "../harness.h"

#include "formats/file_kind.h"

void fuzz(bytes input) {
    static bool has_data;
    static const uint8_t DATA[256];
    if (!has_data) {
        write_scratch("weights.pb", (bytes){DATA, sizeof DATA});
        has_data = true;
    }
    if (file_kind_of(input) != FILE_ONNX) return;
    const gesso_open_options options = brief_opening();
    gesso_model *model;
    if (!ATTEMPT(!gesso_open(write_scratch("model.onnx", input).chars, &options, &model, &err))) return;
    run_each_part(model);
    gesso_close(model);
}
