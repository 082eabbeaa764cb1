// Tells of each secret variable that the job sets, so that its value is masked. os.environ sets through os.putenv.
#include "builtin_patch.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::native {
namespace {

PyObject* put_variable(const BuiltinCall& call) {
  PyObject* result = call.proceed();
  if (result == nullptr || (call.original.ml_flags & METH_FASTCALL) == 0) return result;
  PyObject* name = call.first_argument();
  // To read any other kind of name could run the job's code a second time.
  const char* text = PyBytes_Check(name)     ? PyBytes_AsString(name)
                     : PyUnicode_Check(name) ? PyUnicode_AsUTF8AndSize(name, nullptr)
                                             : nullptr;
  if (text == nullptr) PyErr_Clear();
  stallwatch_hook_share_variable(text);
  return result;
}

PyObject* watch_environment(PyObject*, PyObject* putenv) {
  return PyBool_FromLong(patch_function(putenv, put_variable) ? 1 : 0);
}

}  // namespace

bool add_environment(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_environment", watch_environment, METH_O}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
