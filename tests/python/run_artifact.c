// run_artifact ARTIFACT SIZE: reads the inputs' bytes from standard input, and writes the outputs' to standard output.
// Every dimension that varies has that size, and every element is of four bytes.
#include <stdio.h>
#include <stdlib.h>
#include <tenfold/runtime.h>

enum { MOST = 16 };

int main(int argc, char** argv) {
  tenfold_model* model = NULL;
  if (argc != 3 || tenfold_load(argv[1], 0, &model) != TENFOLD_OK) return fprintf(stderr, "%s\n", tenfold_last_error());
  const tenfold_description* about = tenfold_describe(model);
  static tenfold_input inputs[MOST];
  static tenfold_output outputs[MOST];
  static int64_t shapes[MOST][TENFOLD_MAX_RANK];
  for (size_t i = 0; i < about->input_count; ++i) {
    const tenfold_tensor_spec* spec = &about->inputs[i];
    size_t count = 1;
    for (size_t d = 0; d < spec->rank; ++d)
      count *= shapes[i][d] = spec->shape[d].size < 0 ? atoi(argv[2]) : spec->shape[d].size;
    void* data = malloc(4 * count);
    if (fread(data, 4, count, stdin) != count) return 1;
    inputs[i] = (tenfold_input){spec->name, data, spec->dtype, spec->rank, shapes[i], NULL};
  }
  if (tenfold_run(model, inputs, about->input_count, outputs) != TENFOLD_OK)
    return fprintf(stderr, "%s\n", tenfold_last_error());
  for (size_t i = 0; i < about->output_count; ++i) fwrite(outputs[i].data, 1, outputs[i].bytes, stdout);
  return 0;
}
