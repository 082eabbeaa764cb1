#include "function_patch.hpp"

#include <cstring>

#include "address_map.hpp"

// CPython has it from 3.12. It also tells the interpreter to stop inlining calls of the function.
extern "C" [[gnu::weak]] void PyFunction_SetVectorcall(PyObject* function, stallwatch::native::VectorCall call);

namespace stallwatch::native {
namespace {

PyTypeObject* function_type = nullptr;
PyTypeObject* uninlined_type = nullptr;
int minor_version = 0;
bool is_compiler_looking = false;

// The outermost patch of each function. Calls may come until the process has gone, so nothing here is ever freed.
auto& function_patches = *new AddressMap<const FunctionPatch*>;

[[gnu::hot]] PyObject* enter_function(PyObject* function, PyObject* const* values, std::size_t count,
                                      PyObject* keywords) {
  const FunctionPatch& patch = **function_patches.find(function);
  return patch.hook({patch, function, {values, count, keywords}});
}

// CPython 3.11 inlines every call of an exact function without a look at its pointer, and from 3.13 so does the call
// of a class for its __init__. Such a function gets a subtype that adds nothing, and answers as a function does.
bool would_be_inlined(PyObject* function) {
  if (minor_version < 13) return minor_version == 11;
  const Reference name(PyObject_GetAttrString(function, "__name__"));
  return name && PyUnicode_CompareWithASCIIString(name.get(), "__init__") == 0;
}

// dill and cloudpickle save such a function by value, which they do only for the exact type.
bool cannot_be_imported(PyObject* function) {
  const Reference module(PyObject_GetAttrString(function, "__module__"));
  const Reference name(PyObject_GetAttrString(function, "__qualname__"));
  const char* text = name ? PyUnicode_AsUTF8AndSize(name.get(), nullptr) : nullptr;
  PyErr_Clear();
  return !module || !PyUnicode_Check(module.get()) || PyUnicode_CompareWithASCIIString(module.get(), "__main__") == 0 ||
         text == nullptr || std::strchr(text, '<') != nullptr;
}

auto as_exact_function(PyObject* self, const auto& use) {
  Py_SET_TYPE(self, function_type);
  const auto result = use();
  Py_SET_TYPE(self, uninlined_type);
  return result;
}

PyObject* get_function_attribute(PyObject* self, PyObject* name) {
  const auto is = [&](const char* text) { return PyUnicode_CompareWithASCIIString(name, text) == 0; };
  // torch.compile's guards read these from an exact function only, so one that it traces gives up its hook.
  if (is_compiler_looking && (is("__code__") || is("__defaults__") || is("__kwdefaults__") || is("__closure__")))
    Py_SET_TYPE(self, function_type);
  if (Py_TYPE(self) == function_type || is("__reduce_ex__")) return PyObject_GenericGetAttr(self, name);
  return as_exact_function(self, [&] { return PyObject_GenericGetAttr(self, name); });
}

int set_function_attribute(PyObject* self, PyObject* name, PyObject* value) {
  return as_exact_function(self, [&] { return PyObject_GenericSetAttr(self, name, value); });
}

// Pickle then saves it by name, with the same bytes as a function.
PyObject* reduce_function(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

bool make_uninlined(PyObject* function) {
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce_function, METH_O}, {}};
  static PyType_Slot slots[] = {{Py_tp_getattro, slot(get_function_attribute)},
                                {Py_tp_setattro, slot(set_function_attribute)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec{"builtins.function", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
  if (uninlined_type == nullptr) {
    layout_of(function_type).flags |= Py_TPFLAGS_BASETYPE;
    uninlined_type =
        reinterpret_cast<PyTypeObject*>(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(function_type)));
    layout_of(function_type).flags &= ~Py_TPFLAGS_BASETYPE;
    if (uninlined_type == nullptr) return false;
    layout_of(uninlined_type).name = layout_of(function_type).name;
  }
  Py_INCREF(reinterpret_cast<PyObject*>(uninlined_type));
  Py_SET_TYPE(function, uninlined_type);
  return true;
}

PyObject* describe_functions(PyObject*, PyObject* args) {
  PyTypeObject* type = nullptr;
  if (PyArg_ParseTuple(args, "iO!", &minor_version, &PyType_Type, &type) == 0) return nullptr;
  const TypeLayout& layout = layout_of(type);
  if (layout.flags != PyType_GetFlags(type) || (layout.flags & kHasVectorCall) == 0 || layout.vector_call_offset <= 0 ||
      layout.vector_call_offset >= layout.size) {
    return PyErr_Format(PyExc_TypeError, "%R is not built as expected", type);
  }
  function_type = type;
  return none();
}

PyObject* set_compiler_looking(PyObject*, PyObject* is_looking) {
  is_compiler_looking = is_looking == Py_True;
  return none();
}

}  // namespace

bool is_python_function(PyObject* object) {
  return Py_TYPE(object) == function_type || Py_TYPE(object) == uninlined_type;
}

bool patch_python_function(PyObject* function, FunctionHook hook, void* context) {
  if (!is_python_function(function)) {
    PyErr_Format(PyExc_TypeError, "%R is not the Python function that was expected", function);
    return false;
  }
  VectorCall& call = vector_call_of(function);
  const FunctionPatch*& outermost = function_patches[function];
  if (call != enter_function) outermost = new FunctionPatch{.original = call};
  for (const FunctionPatch* patch = outermost; patch != nullptr; patch = patch->inner) {
    if (patch->hook == hook && patch->context == context) return true;
  }
  outermost = new FunctionPatch{.hook = hook, .context = context, .inner = outermost};
  if (call == enter_function) return true;
  if (PyFunction_SetVectorcall != nullptr) {
    PyFunction_SetVectorcall(function, enter_function);
  } else {
    call = enter_function;
  }
  return !would_be_inlined(function) || cannot_be_imported(function) || make_uninlined(function);
}

bool patch_method(PyObject* owner, const char* name, FunctionHook hook, void* context) {
  const Reference function(PyObject_GetAttrString(owner, name));
  return function && patch_python_function(function.get(), hook, context);
}

bool add_function_patch(PyObject* module) {
  static PyMethodDef functions[] = {{"describe_functions", describe_functions, METH_VARARGS},
                                    {"set_compiler_looking", set_compiler_looking, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
