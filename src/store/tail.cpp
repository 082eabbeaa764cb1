#include "store/tail.hpp"

namespace stallwatch {

void Tail::read(const Descriptor& file, std::size_t size, const std::function<void(const Scan&)>& use) {
  constexpr std::size_t kLargestPiece = 128 << 20;  // This is twice the largest block.
  for (std::size_t piece = piece_size; !has_seen(size); piece *= 2) {
    const std::string bytes = file.read_at(offset, std::min(piece, size - offset));
    scanned_to = bytes.size() < piece ? size : offset + piece;
    Scan scan = scan_blocks(bytes);
    if (scan.blocks.empty() && piece < kLargestPiece) continue;
    const std::size_t used = scan.blocks.empty() ? bytes.size() / 2 : scan.blocks.back().stored.end() - bytes.data();
    std::erase_if(scan.damage, [&](const ByteRange& range) { return range.begin >= used; });
    offset += used;
    return use(scan);
  }
}

}  // namespace stallwatch
