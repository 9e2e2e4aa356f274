// Freeing long chains of shared objects without recursion.
#pragma once

#include <vector>

namespace tenfold {

/// Deletes `object`. Objects of its type that die with it are deleted afterwards, in a loop, so the stack stays flat.
template <class T>
void release(const T* object) {
  thread_local std::vector<const T*>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(object);

  std::vector<const T*> queue;
  waiting = &queue;
  delete object;
  while (!queue.empty()) {
    const T* next = queue.back();
    queue.pop_back();
    delete next;
  }
  waiting = nullptr;
}

}  // namespace tenfold
