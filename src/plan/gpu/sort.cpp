// A radix sort from the least significant digit. A thread counts the digits in a chunk of the keys, a scan turns all
// the counts into places, and the thread moves its keys there in order.
#include "plan/gpu/sort.h"

namespace tenfold::gpu {
namespace {

/// There are as many digits as keys in a chunk, so the counts take no more room than the keys.
constexpr int64_t digit_bits = 6, chunk = int64_t{1} << digit_bits;
/// Up to this many keys, each thread is quicker to count those before its own.
constexpr int64_t few_keys = 1024;

Expr chunks_of(const Expr& count) { return ceil_div(count, chunk); }

Block for_chunk(const Expr& number, const Expr& count, const Body& body) {
  return serial(minimum(chunk, count - number * chunk), [&](const Expr& i) { return body(number * chunk + i); });
}

/// Runs `body` with a buffer of the thread's own.
Block with_own(int64_t size, const std::function<Block(const List&)>& body) {
  const List own("own", size);
  return joined(own.allocate(), body(own));
}

/// Replaces each element by the sum of those before it. One thread does that for what `levels` of chunks leave.
Block scan(const List& list, int levels) {
  const auto run_on = [&](const Expr& start, const std::function<Block(const Body&)>& over) {
    return with_own(1, [&](const List& total) {
      const auto advance = [&](const Expr& i) {
        return let(list[i],
                   [&](const Expr& own) { return joined(set(list[i], total[0]), set(total[0], total[0] + own)); });
      };
      return joined(set(total[0], start), over(advance));
    });
  };
  if (levels == 0 || list.size()->high <= chunk)
    return parallel(1, [&](const Expr&) { return run_on(0, std::bind_front(serial, list.size())); });

  const List sums("sums", chunks_of(list.size()));
  const auto add_up = [&](const Expr& c) {
    return with_own(1, [&](const List& total) {
      const auto add = [&](const Expr& i) { return set(total[0], total[0] + list[i]); };
      return in_order({set(total[0], 0), for_chunk(c, list.size(), add), set(sums[c], total[0])});
    });
  };
  const auto spread = [&](const Expr& c) { return run_on(sums[c], std::bind_front(for_chunk, c, list.size())); };
  return in_order(
      {sums.allocate(), parallel(sums.size(), add_up), scan(sums, levels - 1), parallel(sums.size(), spread)});
}

/// `keys` and `sources` have two halves, and each pass moves them from one to the other.
class Sorter {
 public:
  explicit Sorter(const Expr& count) : count_(count), keys_("keys", 2 * count), sources_("sources", 2 * count) {}

  Sorted sort(const Expr& limit, const std::function<Expr(const Expr&)>& key) const {
    Expr passes = 1;
    for (int64_t bits = digit_bits; bits < 48; bits += digit_bits)
      passes = passes + select(limit > int64_t{1} << bits, 1, 0);
    const Expr is_few = count_ <= few_keys, start = select(is_few, 1, passes % 2) * count_;
    const Block first =
        parallel(count_, [&](const Expr& i) { return joined(set(keys_[i], key(i)), set(sources_[i], i)); });
    return {in_order({keys_.allocate(), sources_.allocate(), first, guarded(is_few, by_ranks()),
                      guarded(!is_few, by_digits(passes))}),
            [keys = keys_, start](const Expr& i) { return keys[start + i]; },
            [sources = sources_, start](const Expr& i) { return sources[start + i]; }};
  }

 private:
  Block move(const Expr& from, const Expr& to) const {
    return joined(set(keys_[to], keys_[from]), set(sources_[to], sources_[from]));
  }

  Block by_ranks() const {
    return parallel(count_, [&](const Expr& i) {
      return with_own(1, [&](const List& rank) {
        const auto compare = [&](const Expr& j) {
          return set(rank[0], rank[0] + cast(DType::Int64, keys_[j] < keys_[i] + cast(DType::Int64, j < i)));
        };
        return in_order({set(rank[0], 0), serial(count_, compare), move(i, count_ + rank[0])});
      });
    });
  }

  Block by_digits(const Expr& passes) const {
    const Expr chunks = chunks_of(count_);
    const List places("places", chunks * chunk);
    const auto one_pass = [&](const Expr& pass) {
      const Expr from = pass % 2 * count_, to = count_ - from;
      // Counts on from `start` for each digit, and gives `use` each key's number and count.
      const auto count_on = [&](const Expr& c, const List& counts, const std::function<Expr(const Expr&)>& start,
                                const std::function<Block(const Expr&, const Expr&)>& use) {
        const auto tally = [&](const Expr& i) {
          return let((keys_[from + i] >> (pass * digit_bits)) & (chunk - 1),
                     [&](const Expr& d) { return joined(use(i, counts[d]), set(counts[d], counts[d] + 1)); });
        };
        return joined(serial(chunk, [&](const Expr& d) { return set(counts[d], start(d)); }),
                      for_chunk(c, count_, tally));
      };
      const auto count = [&](const Expr& c) {
        return with_own(chunk, [&](const List& counts) {
          return joined(count_on(
                            c, counts, [](const Expr&) { return 0; }, [](const Expr&, const Expr&) { return Block(); }),
                        serial(chunk, [&](const Expr& d) { return set(places[d * chunks + c], counts[d]); }));
        });
      };
      const auto deal = [&](const Expr& c) {
        return with_own(chunk, [&](const List& counts) {
          return count_on(
              c, counts, [&](const Expr& d) { return places[d * chunks + c]; },
              [&](const Expr& i, const Expr& place) { return move(from + i, to + place); });
        });
      };
      return in_order({parallel(chunks, count), scan(places, 2), parallel(chunks, deal)});
    };
    return joined(places.allocate(), serial(passes, one_pass));
  }

  Expr count_;
  List keys_, sources_;
};

}  // namespace

Sorted sort_keys(const Expr& count, const Expr& limit, const std::function<Expr(const Expr&)>& key) {
  return Sorter(count).sort(limit, key);
}

}  // namespace tenfold::gpu
