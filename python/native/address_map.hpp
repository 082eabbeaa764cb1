// A map from the addresses of objects, for lookups on every put and get. The latest are found without hashing.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

namespace stallwatch::native {

// A value keeps its address until it is taken out.
template <class Value>
class AddressMap {
  using Map = std::unordered_map<const void*, Value>;

 public:
  using Removed = Map::node_type;

  // Returns null if there is none.
  Value* find(const void* address) {
    const Recent& recent = recent_for(address);
    return recent.address == address ? recent.value : find_slowly(address);
  }

  Value& operator[](const void* address) { return map_[address]; }

  // The value is destroyed with the result, once the map is whole again.
  [[nodiscard]] Removed take_out(const void* address) {
    recent_for(address) = {};
    return map_.extract(address);
  }

  [[nodiscard]] const Map& all() const { return map_; }

 private:
  struct Recent {
    const void* address = nullptr;
    Value* value = nullptr;
  };

  Recent& recent_for(const void* address) {
    constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
    return recent_[(reinterpret_cast<std::uintptr_t>(address) * kGoldenRatio) >> 56];
  }

  [[gnu::noinline]] Value* find_slowly(const void* address) {
    const auto found = map_.find(address);
    return found != map_.end() ? (recent_for(address) = {address, &found->second}).value : nullptr;
  }

  std::array<Recent, 256> recent_{};
  Map map_;
};

}  // namespace stallwatch::native
