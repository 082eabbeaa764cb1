#include "channel.hpp"

#include <algorithm>
#include <array>

#include "events/arena.hpp"
#include "progress.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

PyObject* channel_type = nullptr;

// A server may make a queue for each request. Ids are used again, but only once many have been
// given up, so that the few queues of an ordinary job keep theirs.
class RetiredIds {
 public:
  void add(ChannelId id) {
    if (added_ - taken_ < ids_.size()) ids_[added_++ % ids_.size()] = id;
  }
  ChannelId take() { return added_ - taken_ > kKeptBack ? ids_[taken_++ % ids_.size()] : kNoChannel; }

 private:
  static constexpr std::size_t kKeptBack = 64;
  std::array<ChannelId, 4096> ids_{};
  std::size_t added_ = 0;
  std::size_t taken_ = 0;
} retired_ids;

stallwatch_channel& probe_of(PyObject* self) { return reinterpret_cast<Channel*>(self)->probe; }

PyObject* create(PyTypeObject*, PyObject* args, PyObject*) {
  PyObject* name = nullptr;
  long long capacity = 0;
  unsigned long long shared_key = 0;
  if (PyArg_ParseTuple(args, "OLK", &name, &capacity, &shared_key) == 0) return nullptr;
  return reinterpret_cast<PyObject*>(new_channel(name == Py_None ? 0 : intern(name), capacity, shared_key));
}

void destroy(PyObject* self) {
  const stallwatch_channel& probe = probe_of(self);
  if (probe.name == 0 && (probe.id & arena::kSharedChannel) == 0) retired_ids.add(probe.id);
  free_object(self);
}

template <auto Move>
PyObject* move(PyObject* self, PyObject* args) {
  long long count = 1;
  long long depth = -1;
  if (PyArg_ParseTuple(args, "|LL", &count, &depth) == 0) return nullptr;
  Move(&probe_of(self), static_cast<std::uint32_t>(std::clamp<long long>(count, 0, INT32_MAX)),
       depth < 0 ? STALLWATCH_UNKNOWN_DEPTH : static_cast<std::uint32_t>(std::min<long long>(depth, INT32_MAX)));
  if (count > 0) note_advance(Advance::queue);
  return none();
}

stallwatch_wait side(PyObject* is_put) { return is_put == Py_True ? STALLWATCH_WAIT_PUT : STALLWATCH_WAIT_GET; }

PyObject* wait_begin(PyObject* self, PyObject* is_put) {
  return PyBool_FromLong(begin_wait({.reason = side(is_put), .channel = probe_of(self)}) ? 1 : 0);
}

PyObject* wait_end(PyObject*, PyObject*) {
  end_wait();
  return none();
}

}  // namespace

Channel* new_channel(stallwatch_name name, long long capacity, std::uint64_t shared_key) {
  auto* channel = allocate<Channel>(channel_type);
  if (channel == nullptr) return nullptr;
  const auto bound = capacity > 0 && capacity < INT32_MAX ? static_cast<std::uint32_t>(capacity) : STALLWATCH_UNBOUNDED;
  channel->probe = stallwatch_channel_make(name, bound, shared_key);
  if (const ChannelId reused = name == 0 && shared_key == 0 ? retired_ids.take() : kNoChannel)
    channel->probe.id = reused;
  return channel;
}

stallwatch_channel* channel_in(PyObject* object) {
  return object != nullptr && reinterpret_cast<PyObject*>(Py_TYPE(object)) == channel_type ? &probe_of(object)
                                                                                           : nullptr;
}

bool add_channel(PyObject* module) {
  static PyMethodDef methods[] = {{"put", move<stallwatch_put>, METH_VARARGS},
                                  {"get", move<stallwatch_get>, METH_VARARGS},
                                  {"wait_begin", wait_begin, METH_O},
                                  {"wait_end", wait_end, METH_NOARGS},
                                  {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, slot(create)}, {Py_tp_dealloc, slot(destroy)}, {Py_tp_methods, methods}, {}};
  static PyType_Spec spec{"stallwatch._native.Channel", sizeof(Channel), 0, Py_TPFLAGS_DEFAULT, slots};
  return add_type(module, channel_type, spec);
}

}  // namespace stallwatch::native
