// Runs the model that row_norms.cpp saved, with the runtime alone.
#include <stdio.h>
#include <tenfold/runtime.h>

int main(int argc, char** argv) {
  const float points[] = {3, 4, 5, 12, 8, 15};
  const int64_t shape[] = {3, 2};
  const tenfold_input x = {.name = "x", .data = points, .dtype = TENFOLD_FLOAT32, .rank = 2, .shape = shape};
  tenfold_output y = {0};

  tenfold_model* model = NULL;
  if (tenfold_load(argc > 1 ? argv[1] : "norms.tenfold", 0, &model) != TENFOLD_OK ||
      tenfold_run(model, &x, 1, &y) != TENFOLD_OK) {
    fprintf(stderr, "%s\n", tenfold_last_error());
    return 1;
  }
  const float* norms = y.data;
  printf("%g %g %g\n", norms[0], norms[1], norms[2]);

  tenfold_release(y.data);
  tenfold_unload(model);
  return 0;
}
