#include "timeline/channel_meter.hpp"

#include <algorithm>
#include <utility>

namespace stallwatch {

LinkTotals& ChannelMeter::link_of(NameId stage) {
  if (!links_.empty() && links_.back().stage == stage) return links_.back().totals;
  const auto known = std::ranges::find(links_, stage, &Link::stage);
  return known != links_.end() ? known->totals : links_.emplace_back(stage).totals;
}

void ChannelMeter::add(const Event& event, NameId stage, std::uint32_t count) {
  LinkTotals& link = link_of(stage);
  if (event.kind == Kind::miss) {
    ++(event.arg == static_cast<std::uint32_t>(WaitReason::put) ? link.missed_puts : link.missed_gets);
    return;
  }
  const auto items = static_cast<std::int32_t>(std::min<std::uint32_t>(count, INT32_MAX));
  (event.kind == Kind::put ? link.puts : link.gets) += items;
  moves_.emplace_back(event.time, event.kind == Kind::put ? items : -items, event.arg);
}

void ChannelMeter::advance(Nanos time) {
  if (time <= since_) return;
  if (depth_ > 0) {
    item_ns_ += static_cast<double>(depth_) * static_cast<double>(time - since_);
    nonempty_ns_ += time - since_;
  }
  since_ = time;
}

void ChannelMeter::settle() {
  // Most channels have one producer and one consumer, which gives two sorted runs.
  const auto second_run = std::ranges::is_sorted_until(moves_, {}, &Move::time);
  if (std::ranges::is_sorted(second_run, moves_.end(), {}, &Move::time)) {
    std::ranges::inplace_merge(moves_, second_run, {}, &Move::time);
  } else {
    std::ranges::stable_sort(moves_, {}, &Move::time);
  }
  for (const Move& move : moves_) {
    advance(move.time);
    // A counted depth may briefly go below 0, because a get can be stamped before its put.
    depth_ = move.depth_plus_one != 0 ? move.depth_plus_one - 1 : depth_ + move.change;
  }
  moves_.clear();
}

void ChannelMeter::close(ChannelId id, const Names& names, Totals& interval) {
  advance(interval.end_ns);
  if (links_.empty() && nonempty_ns_ == 0) return;
  interval.channels.push_back({.id = id,
                               .name = names[name_],
                               .capacity = capacity_,
                               .begin_ns = interval.begin_ns,
                               .end_ns = interval.end_ns,
                               .item_ns = std::exchange(item_ns_, 0),
                               .nonempty_ns = std::exchange(nonempty_ns_, 0)});
  for (Link& link : links_) {
    link.totals.channel = id;
    link.totals.stage = names[link.stage];
    interval.links.push_back(std::move(link.totals));
  }
  links_.clear();
  moves_.shrink_to_fit();
}

}  // namespace stallwatch
