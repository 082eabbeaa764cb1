#include "arrays.hpp"

#include <array>
#include <functional>
#include <numeric>

namespace stallwatch::native {
namespace {

// What `__array_struct__` holds.
struct ArrayInterface {
  int two = 2;
  int rank = 0;
  char kind = 0;
  int item_size = 0;
  int flags = 0;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
  const void* data = nullptr;
  PyObject* description = nullptr;
};
static_assert(sizeof(Py_intptr_t) == sizeof(std::int64_t));

constexpr int kPlain = 0x1 | 0x100 | 0x200;  // These flags say C order, aligned, and native byte order.
constexpr int kWritable = 0x400;

struct Element {
  stallwatch_type type;
  char kind;
  int size;
};

constexpr std::array<Element, 12> kElements{{{STALLWATCH_FLOAT32, 'f', 4},
                                             {STALLWATCH_INT64, 'i', 8},
                                             {STALLWATCH_INT32, 'i', 4},
                                             {STALLWATCH_UINT8, 'u', 1},
                                             {STALLWATCH_FLOAT16, 'f', 2},
                                             {STALLWATCH_FLOAT64, 'f', 8},
                                             {STALLWATCH_BOOL, 'b', 1},
                                             {STALLWATCH_INT8, 'i', 1},
                                             {STALLWATCH_INT16, 'i', 2},
                                             {STALLWATCH_UINT16, 'u', 2},
                                             {STALLWATCH_UINT32, 'u', 4},
                                             {STALLWATCH_UINT64, 'u', 8}}};

struct Lender {
  PyObject base;
  ArrayInterface interface;
  PyObject* owner;
};

PyObject* lender_type = nullptr;
PyObject* numpy_asarray = nullptr;
PyObject* numpy_array_type = nullptr;
PyObject* interface_name = nullptr;

PyObject* lend(PyObject* self, void*) {
  return PyCapsule_New(&reinterpret_cast<Lender*>(self)->interface, nullptr, nullptr);
}

void destroy(PyObject* self) {
  Py_XDECREF(reinterpret_cast<Lender*>(self)->owner);
  free_object(self);
}

std::size_t count_elements(const stallwatch_tensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank, std::size_t{1}, std::multiplies{});
}

PyObject* make_strings(const stallwatch_tensor& tensor) {
  const Reference flat(PyObject_CallFunction(
      numpy_asarray, "Ns",
      make_list(static_cast<const stallwatch_text*>(tensor.data), count_elements(tensor), make_text), "O"));
  return flat ? PyObject_CallMethod(flat.get(), "reshape", "(N)",
                                    make_list(tensor.shape, tensor.rank, PyLong_FromLongLong))
              : nullptr;
}

PyObject* widen(stallwatch_tensor tensor) {
  const Reference room(
      PyByteArray_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(count_elements(tensor) * sizeof(float))));
  if (!room) return nullptr;
  auto* floats = reinterpret_cast<float*>(PyByteArray_AsString(room.get()));
  if (stallwatch_tensor_to_floats(&tensor, floats) == 0) return PyErr_NoMemory();
  tensor.type = STALLWATCH_FLOAT32;
  tensor.data = floats;
  return make_array(tensor, room.get());
}

}  // namespace

void set_numpy(PyObject* asarray, PyObject* array_type) {
  numpy_asarray = Py_NewRef(asarray);
  numpy_array_type = Py_NewRef(array_type);
}

bool ModelInputs::read_array(PyObject* array, stallwatch_tensor& tensor) {
  if (reinterpret_cast<PyObject*>(Py_TYPE(array)) != numpy_array_type) return false;
  PyObject* capsule = PyObject_GetAttr(array, interface_name);  // The capsule keeps the array alive.
  if (capsule == nullptr) return false;
  held_.emplace_back(capsule);
  const auto& interface = *static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule, nullptr));
  const auto* element = std::ranges::find_if(
      kElements, [&](Element each) { return each.kind == interface.kind && each.size == interface.item_size; });
  if (element == kElements.end() || (interface.flags & kPlain) != kPlain) return false;
  tensor.type = element->type;
  tensor.rank = static_cast<std::size_t>(interface.rank);
  tensor.shape = interface.shape;
  tensor.data = interface.data;
  return true;
}

bool ModelInputs::read_strings(PyObject* list, PyObject* shape, stallwatch_tensor& tensor) {
  held_.emplace_back(Py_NewRef(list));
  auto& texts = texts_.emplace_back();
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
    char* data = nullptr;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(PyList_GetItem(list, i), &data, &size) != 0) return false;
    texts.emplace_back(data, static_cast<std::size_t>(size));
  }
  auto& sizes = shapes_.emplace_back();
  for (Py_ssize_t i = 0; i < PyTuple_Size(shape); ++i) sizes.push_back(PyLong_AsLongLong(PyTuple_GetItem(shape, i)));
  tensor = {.name = tensor.name,
            .type = STALLWATCH_STRING,
            .rank = sizes.size(),
            .shape = sizes.data(),
            .data = texts.data()};
  return true;
}

bool ModelInputs::read(PyObject* dict, bool is_prepared) {
  const auto count = static_cast<std::size_t>(PyDict_Size(dict));
  tensors.reserve(count);
  held_.reserve(2 * count);
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
    stallwatch_tensor& tensor = tensors.emplace_back();
    if (PyUnicode_Check(key)) {
      held_.emplace_back(Py_NewRef(key));
      tensor.name = PyUnicode_AsUTF8AndSize(key, nullptr);
      if (tensor.name == nullptr) return false;
    }
    if (is_prepared && PyTuple_Check(value)) {
      PyObject* detail = PyTuple_GetItem(value, 1);
      value = PyTuple_GetItem(value, 0);
      if (PyList_Check(value) && read_strings(value, detail, tensor)) continue;
      tensor.sample_rate = static_cast<std::int32_t>(count_in(detail));
    }
    if (!read_array(value, tensor)) return false;
  }
  return true;
}

PyObject* make_array(const stallwatch_tensor& tensor, PyObject* owner) {
  if (tensor.type == STALLWATCH_STRING) return make_strings(tensor);
  const auto* element = std::ranges::find(kElements, tensor.type, &Element::type);
  if (element == kElements.end()) return widen(tensor);
  auto* lender = allocate<Lender>(lender_type);
  if (lender == nullptr) return nullptr;
  const Reference held(&lender->base);
  lender->owner = Py_NewRef(owner);
  lender->interface = {.rank = static_cast<int>(tensor.rank),
                       .kind = element->kind,
                       .item_size = element->size,
                       .flags = kPlain | kWritable,
                       .shape = tensor.shape,
                       .data = tensor.data};
  return PyObject_CallFunctionObjArgs(numpy_asarray, held.get(), nullptr);
}

bool add_arrays(PyObject* module) {
  static PyGetSetDef attributes[] = {{"__array_struct__", lend}, {}};
  static PyType_Slot slots[] = {{Py_tp_dealloc, slot(destroy)}, {Py_tp_getset, attributes}, {}};
  static PyType_Spec spec{"stallwatch._native.Lender", sizeof(Lender), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  interface_name = PyUnicode_InternFromString("__array_struct__");
  return interface_name != nullptr && add_type(module, lender_type, spec);
}

}  // namespace stallwatch::native
