// Gives Python the numbers of the enumerations that its hooks pass in, as in `_native.Phase.input`.
#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>
#include <boost/mp11/algorithm.hpp>

#include "enums.hpp"
#include "events/arena.hpp"
#include "events/device.hpp"
#include "events/phase.hpp"
#include "events/progress.hpp"
#include "events/workloads.hpp"
#include "native.hpp"
#include "queue_use.hpp"
#include "steps/array.hpp"
#include "steps/host.hpp"
#include "steps/loader_pass.hpp"

BOOST_DESCRIBE_ENUM(stallwatch_wait, STALLWATCH_WAIT_GET, STALLWATCH_WAIT_PUT, STALLWATCH_WAIT_LOCK,
                    STALLWATCH_WAIT_CONDITION, STALLWATCH_WAIT_FUTURE, STALLWATCH_WAIT_JOIN)

namespace stallwatch {
BOOST_DESCRIBE_ENUM(Advance, batch, bar, tasks_submitted, task_began, task_ended)
BOOST_DESCRIBE_ENUM(CompileReason, first, unknown, shape, type, structure, value, new_function)
BOOST_DESCRIBE_ENUM(Kind, request, map, compile)
BOOST_DESCRIBE_ENUM(MapCache, none, hit, no_file, in_memory, disabled, unhashable)
BOOST_DESCRIBE_ENUM(MapLibrary, datasets, trl, joblib, scikit_learn)
BOOST_DESCRIBE_ENUM(MapUnit, row, fit, task)
BOOST_DESCRIBE_ENUM(MemoryKind, allocated, reserved)
BOOST_DESCRIBE_ENUM(NoteKind, info, warning, error, unseen, hook, version, setting)
BOOST_DESCRIBE_ENUM(Phase, input, forward, backward, optimizer, evaluation, checkpoint, worker_start, other_exchange)
BOOST_DESCRIBE_ENUM(TrainingField, rank, ranks, position, total_steps, parameters)
}  // namespace stallwatch

namespace stallwatch::arena {
BOOST_DESCRIBE_ENUM(ProfileState, none, wanted_now, wanted_when_warm, taken, written, lost_to_profiler, lost_to_exit,
                    lost_to_size, lost_to_pauses, lost_to_error)
}  // namespace stallwatch::arena

namespace stallwatch::steps {
BOOST_DESCRIBE_ENUM(BatchUse, training, evaluation)
BOOST_DESCRIBE_ENUM(ElementType, byte, int32, int64, bfloat16, float32, float64)
BOOST_DESCRIBE_ENUM(Metric, loss, learning_rate, gradient_norm)
}  // namespace stallwatch::steps

namespace stallwatch::native {
BOOST_DESCRIBE_ENUM(Happening, offered, asked, put, got)
BOOST_DESCRIBE_ENUM(Owner, job, library, internal)
BOOST_DESCRIBE_ENUM(Runner, of_pool_chunk, of_executor_chunk, in_context)

namespace {

// The values are plain ints in a module object, so that no job pays for importing `enum`.
template <class Enum>
bool add_enum(PyObject* module, const char* name) {
  const Reference values(PyModule_New(name));
  bool is_added = values != nullptr;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto each) {
    is_added = is_added && PyModule_AddIntConstant(values.get(), each.name, static_cast<long>(each.value)) == 0;
  });
  return is_added && PyModule_AddObjectRef(module, name, values.get()) == 0;
}

}  // namespace

bool add_enums(PyObject* module) {
  return add_enum<Advance>(module, "Advance") && add_enum<steps::BatchUse>(module, "BatchUse") &&
         add_enum<CompileReason>(module, "CompileReason") && add_enum<steps::ElementType>(module, "ElementType") &&
         add_enum<Happening>(module, "Happening") && add_enum<Kind>(module, "Kind") &&
         add_enum<MapCache>(module, "MapCache") && add_enum<MapLibrary>(module, "MapLibrary") &&
         add_enum<MapUnit>(module, "MapUnit") && add_enum<MemoryKind>(module, "MemoryKind") &&
         add_enum<steps::Metric>(module, "Metric") && add_enum<NoteKind>(module, "NoteKind") &&
         add_enum<Owner>(module, "Owner") && add_enum<Phase>(module, "Phase") &&
         add_enum<arena::ProfileState>(module, "ProfileState") && add_enum<Runner>(module, "Runner") &&
         add_enum<TrainingField>(module, "TrainingField") && add_enum<stallwatch_wait>(module, "Wait");
}

}  // namespace stallwatch::native
