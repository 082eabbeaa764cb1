// Binds model.h for stallwatch.models, which checks the arguments. The GIL is released for all that may take long.
#include <span>

#include "arrays.hpp"
#include "progress.hpp"

namespace stallwatch::native {
namespace {

PyObject* make_error = nullptr;  // It makes an exception from (code, message, name, expected, given).

auto without_gil(const auto& work) {
  PyThreadState* state = PyEval_SaveThread();
  auto result = work();
  PyEval_RestoreThread(state);
  return result;
}

PyObject* text(const char* bytes) { return make_text({.data = bytes, .size = strlen(bytes)}); }

PyObject* raise(stallwatch_error* error) {
  const Reference exception(PyObject_CallFunction(make_error, "iNNNN", error->code, text(error->message),
                                                  text(error->name), text(error->expected), text(error->given)));
  stallwatch_error_free(error);
  if (exception) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception.get())), exception.get());
  return nullptr;
}

template <class T>
T* held_by(PyObject* capsule) {
  return static_cast<T*>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject* list_of(const auto& list, const auto& convert) { return make_list(list.items, list.count, convert); }

PyObject* read_tensor(const stallwatch_tensor_info& tensor) {
  const auto dimension = [](stallwatch_dimension each) {
    return each.size >= 0 ? PyLong_FromLongLong(each.size) : *each.name != '\0' ? text(each.name) : none();
  };
  return Py_BuildValue("NsN", text(tensor.name), tensor.type_name, make_list(tensor.shape, tensor.rank, dimension));
}

PyObject* read_share(const stallwatch_share& share) {
  return Py_BuildValue("NNNLdL", text(share.name), text(share.op), text(share.provider), share.nodes, share.time_share,
                       share.bytes);
}

PyObject* read_candidate(const stallwatch_candidate& each) {
  return Py_BuildValue("sdN", each.provider, each.run_ms, text(each.refusal));
}

PyObject* read_info(const stallwatch_model_info& info) {
  return Py_BuildValue(
      "{sNsssssisisisdsdsdsdsNsNsNsNsNsNsNsNsNsN}", "path", PyUnicode_DecodeFSDefault(info.path), "runtime_version",
      info.runtime_version, "provider", info.provider, "sample_rate", info.sample_rate, "is_choice_remembered",
      info.is_choice_remembered, "pools_first_token", info.pools_first_token, "load_ms", info.load_ms, "first_run_ms",
      info.first_run_ms, "steady_ms", info.steady_ms, "fallback_share", info.fallback_share, "inputs",
      list_of(info.inputs, read_tensor), "outputs", list_of(info.outputs, read_tensor), "providers",
      list_of(info.providers, read_share), "operators", list_of(info.operators, read_share), "fallback_nodes",
      list_of(info.fallback_nodes, read_share), "copies", list_of(info.copies, read_share), "candidates",
      list_of(info.candidates, read_candidate), "requested_providers", list_of(info.requested_providers, make_text),
      "metadata_keys", list_of(info.metadata_keys, make_text), "metadata_values",
      list_of(info.metadata_values, make_text));
}

PyObject* set_up(PyObject*, PyObject* args) {
  PyObject* asarray = nullptr;
  PyObject* array_type = nullptr;
  const char* runtime = nullptr;
  if (PyArg_ParseTuple(args, "OOOy", &asarray, &array_type, &make_error, &runtime) == 0) return nullptr;
  Py_INCREF(make_error);
  set_numpy(asarray, array_type);
  stallwatch_runtime_hint(runtime);
  return none();
}

PyObject* providers(PyObject*, PyObject*) {
  const stallwatch_text* names = nullptr;
  std::size_t count = 0;
  stallwatch_error* error = without_gil([&] { return stallwatch_runtime_providers(&names, &count); });
  return error != nullptr ? raise(error) : make_list(names, count, make_text);
}

PyObject* list(PyObject*, PyObject*) {
  Reference all(PyList_New(0));
  const auto see = [](const stallwatch_model_info* info, void* into) {
    if (const Reference item(PyErr_Occurred() == nullptr ? read_info(*info) : nullptr); item)
      PyList_Append(static_cast<PyObject*>(into), item.get());
  };
  if (all) stallwatch_model_list(see, all.get());
  return PyErr_Occurred() == nullptr ? all.release() : nullptr;
}

// Reads a tuple of tuples, which keeps their text alive.
template <class Item>
bool read_items(PyObject* tuple, std::vector<Item>& items, const auto& parse) {
  items.resize(static_cast<std::size_t>(PyTuple_Size(tuple)));
  return std::ranges::all_of(
      items, [&](Item& item) { return parse(PyTuple_GetItem(tuple, &item - items.data()), item) != 0; });
}

PyObject* load(PyObject*, PyObject* args) {
  const char* path = nullptr;
  stallwatch_model_options options{};
  PyObject* given_options = nullptr;
  PyObject* given_sizes = nullptr;
  PyObject* warm_up_inputs = nullptr;
  std::vector<stallwatch_provider_option> provider_options;
  std::vector<stallwatch_dimension> sizes;
  ModelInputs feed;
  if (PyArg_ParseTuple(args, "ysO!iibbO!O!siL", &path, &options.providers, &PyTuple_Type, &given_options,
                       &options.threads, &options.sessions, &options.never_spins, &options.skips_warm_up, &PyDict_Type,
                       &warm_up_inputs, &PyTuple_Type, &given_sizes, &options.task, &options.sample_rate,
                       &options.most_unpacked_bytes) == 0 ||
      !read_items(
          given_options, provider_options,
          [](PyObject* each, auto& to) { return PyArg_ParseTuple(each, "sss", &to.provider, &to.key, &to.value); }) ||
      !read_items(given_sizes, sizes,
                  [](PyObject* each, auto& to) { return PyArg_ParseTuple(each, "sL", &to.name, &to.size); }) ||
      !feed.read(warm_up_inputs, true)) {
    return nullptr;
  }
  options.provider_options = provider_options.data();
  options.provider_option_count = provider_options.size();
  options.warm_up_inputs = feed.tensors.data();
  options.warm_up_input_count = feed.tensors.size();
  options.warm_up_sizes = sizes.data();
  options.warm_up_size_count = sizes.size();
  stallwatch_model* model = nullptr;
  if (stallwatch_error* error = without_gil([&] { return stallwatch_model_load(path, &options, &model); }))
    return raise(error);
  return PyCapsule_New(model, nullptr,
                       [](PyObject* capsule) { stallwatch_model_free(held_by<stallwatch_model>(capsule)); });
}

PyObject* describe(PyObject*, PyObject* model) {
  return read_info(*stallwatch_model_describe(held_by<stallwatch_model>(model)));
}

PyObject* is_loaded(PyObject*, PyObject* model) {
  return PyBool_FromLong(stallwatch_model_is_loaded(held_by<stallwatch_model>(model)));
}

PyObject* unload(PyObject*, PyObject* model) {
  stallwatch_model_unload(held_by<stallwatch_model>(model));
  return none();
}

// Takes (model, feed, is_prepared, wanted names, a dict to fill). Returns False if the feed must first be prepared.
PyObject* run(PyObject*, PyObject* const* args, Py_ssize_t) {
  ModelInputs feed;
  if (!feed.read(args[1], args[2] == Py_True)) return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(Py_False);
  std::vector<const char*> wanted;
  if (!read_items(args[3], wanted, [](PyObject* name, const char*& to) { return PyArg_Parse(name, "s", &to); }))
    return nullptr;
  auto* model = held_by<stallwatch_model>(args[0]);
  stallwatch_outputs* outputs = nullptr;
  stallwatch_error* error = without_gil([&] {
    return stallwatch_model_run(model, feed.tensors.data(), feed.tensors.size(), wanted.data(), wanted.size(),
                                &outputs);
  });
  if (error != nullptr) return raise(error);
  const Reference owner(PyCapsule_New(
      outputs, nullptr, [](PyObject* capsule) { stallwatch_outputs_free(held_by<stallwatch_outputs>(capsule)); }));
  if (!owner) return nullptr;
  note_advance(Advance::model_call);
  for (const stallwatch_tensor& tensor : std::span(outputs->tensors, outputs->count)) {
    const Reference array(make_array(tensor, owner.get()));
    const Reference name(array ? text(tensor.name) : nullptr);
    if (!name || PyDict_SetItem(args[4], name.get(), array.get()) != 0) return nullptr;
  }
  return Py_NewRef(Py_True);
}

}  // namespace

bool add_models(PyObject* module) {
  static PyMethodDef functions[] = {{"set_up_models", set_up, METH_VARARGS},
                                    {"model_providers", providers, METH_NOARGS},
                                    {"list_models", list, METH_NOARGS},
                                    {"load_model", load, METH_VARARGS},
                                    {"describe_model", describe, METH_O},
                                    {"is_model_loaded", is_loaded, METH_O},
                                    {"unload_model", unload, METH_O},
                                    {"run_model", method(run), METH_FASTCALL},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
