#include "runtime/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "support/fork.h"

namespace tenfold::runtime {
namespace {

bool openmp_binds_threads() {
  return std::ranges::any_of(std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Wheels bring their own, under names such as libgomp-a34b3233.so.1.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  const auto visit = [](dl_phdr_info* library, size_t, void* found) {
    if (std::filesystem::path(library->dlpi_name).filename().string().find("omp") != std::string::npos)
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

void add_places(const std::string& path, std::vector<cpu_set_t>& places) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  const auto count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  for (int number = 0; count != nullptr && size != nullptr && list != nullptr && number < count(); ++number) {
    std::vector<int> processors(size(number));
    list(number, processors.data());
    cpu_set_t& place = places.emplace_back();
    for (const int processor : processors) CPU_SET(processor, &place);
  }
  dlclose(library);
}

}  // namespace

cpu_set_t process_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0) std::memset(&allowed, -1, sizeof allowed);
  if (!openmp_binds_threads()) return allowed;

  const ForkDelay in_the_loader;
  std::vector<cpu_set_t> places;
  for (const std::string& path : openmp_libraries()) add_places(path, places);
  if (std::ranges::any_of(places, [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &allowed); })) {
    for (const cpu_set_t& place : places) CPU_OR(&allowed, &allowed, &place);
  }
  return allowed;
}

}  // namespace tenfold::runtime
