// The engine's hash tables. Every key is a sequence of words, so one table that is not a template does all the hashing,
// and a program compiles it once.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "weft/core/ids.hpp"

namespace weft::inline WEFT_ABI::detail {

using Key = SmallVector<std::uint64_t, 8>;

constexpr std::uint64_t pair_key(std::uint32_t high, std::uint32_t low) { return std::uint64_t{high} << 32 | low; }

/// A key that is equal for equal texts.
inline Key text_key(std::string_view text) {
  Key key(text.size() / sizeof(std::uint64_t) + 2);
  key.front() = text.size();
  text.copy(reinterpret_cast<char*>(key.data() + 1), text.size());
  return key;
}

/// A key that is being looked up: one word, which it holds, or several, which it borrows.
class KeyRef {
 public:
  KeyRef(std::uint64_t word) : word_(word) {}
  KeyRef(const void* pointer) : word_(reinterpret_cast<std::uintptr_t>(pointer)) {}
  KeyRef(const Key& key) : KeyRef(key.data(), key.size()) {}
  KeyRef(const std::uint64_t* words, std::size_t size) : words_(words), size_(size) {}

  template <class Enum>
    requires std::is_enum_v<Enum> KeyRef(Enum value) : word_(static_cast<std::uint64_t>(value)) {}

    [[nodiscard]] const std::uint64_t* data() const { return words_ != nullptr ? words_ : &word_; }
    [[nodiscard]] std::size_t size() const { return size_; }

    [[nodiscard]] std::uint32_t hash() const {
      std::uint64_t state = size_;
      for (std::size_t k = 0; k != size_; ++k) {
        const __uint128_t product = __uint128_t{state ^ data()[k] ^ 0x243f'6a88'85a3'08d3} * 0x9e37'79b9'7f4a'7c15;
        state = static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
      }
      return static_cast<std::uint32_t>(state >> 32 ^ state);
    }

   private:
    std::uint64_t word_ = 0;
    const std::uint64_t* words_ = nullptr;
    std::size_t size_ = 1;
};

/// A set that numbers its keys from 0, in the order in which they were added.
class KeySet {
 public:
  struct Insertion {
    Id number;
    bool is_new;
  };

  [[nodiscard]] Id size() const { return static_cast<Id>(ends_.size()); }
  [[nodiscard]] bool contains(KeyRef key) const { return find(key) != no_id; }

  /// The key's number, or no_id.
  [[nodiscard, gnu::noinline]] Id find(KeyRef key) const {
    return buckets_.empty() ? no_id : buckets_[probe(key, key.hash())].number;
  }

  [[gnu::noinline]] Insertion insert(KeyRef key) {
    if (2 * ends_.size() >= buckets_.size()) grow();
    const std::uint32_t hash = key.hash();
    Bucket& bucket = buckets_[probe(key, hash)];
    if (bucket.number != no_id) return {bucket.number, false};
    words_.append(key);
    ends_.push_back(words_.size());
    bucket = {hash, size() - 1};
    return {bucket.number, true};
  }

 private:
  struct Bucket {
    std::uint32_t hash = 0;
    Id number = no_id;
  };

  /// The bucket that holds the key, or else the empty one where it belongs.
  [[nodiscard]] std::size_t probe(KeyRef key, std::uint32_t hash) const {
    const std::size_t mask = buckets_.size() - 1;
    for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
      const Bucket& bucket = buckets_[at];
      if (bucket.number == no_id || (bucket.hash == hash && holds(bucket.number, key))) return at;
    }
  }

  [[nodiscard]] bool holds(Id number, KeyRef key) const {
    const std::size_t begin = number == 0 ? 0 : ends_[number - 1];
    return ends_[number] - begin == key.size() &&
           (key.size() == 0 || std::memcmp(words_.data() + begin, key.data(), key.size() * sizeof(std::uint64_t)) == 0);
  }

  void grow() {
    SmallVector<Bucket> larger(buckets_.empty() ? 32 : 2 * buckets_.size());
    for (const Bucket& bucket : buckets_) {
      if (bucket.number == no_id) continue;
      std::size_t at = bucket.hash & (larger.size() - 1);
      while (larger[at].number != no_id) at = (at + 1) & (larger.size() - 1);
      larger[at] = bucket;
    }
    buckets_ = std::move(larger);
  }

  SmallVector<Bucket> buckets_;       // open addressing, at most half full
  SmallVector<std::uint64_t> words_;  // the keys, one after another
  SmallVector<std::size_t> ends_;     // where each key ends among the words
};

/// Adding a key invalidates references to the values.
template <class Value>
class KeyMap {
 public:
  [[nodiscard]] Id size() const { return keys_.size(); }
  [[nodiscard]] bool contains(KeyRef key) const { return keys_.contains(key); }

  /// The key's value, or null.
  [[nodiscard]] const Value* find(KeyRef key) const {
    const Id number = keys_.find(key);
    return number == no_id ? nullptr : &values_[number];
  }

  [[nodiscard]] const Value& at(KeyRef key) const { return values_.at(keys_.find(key)); }

  /// The key's value, which is `initial` if the key is new.
  Value& find_or_add(KeyRef key, Value initial) {
    const KeySet::Insertion entry = keys_.insert(key);
    return entry.is_new ? values_.push_back(static_cast<Value&&>(initial)) : values_[entry.number];
  }

  Value& operator[](KeyRef key) { return find_or_add(key, Value()); }

  /// In the order in which their keys were added.
  SmallVector<Value>& values() { return values_; }

 private:
  KeySet keys_;
  SmallVector<Value> values_;
};

}  // namespace weft::inline WEFT_ABI::detail
