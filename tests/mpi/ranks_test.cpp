// Ranks that meet over MPI, each in a directory of its own. It runs under mpirun.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "helpers/temp_dir.hpp"
#include "stepwatch/mpi.hpp"
#include "stepwatch/stepwatch.hpp"

namespace {

void expect(const char* what, double found, double expected) {
  if (found == expected) return;
  throw std::runtime_error(what + (" is " + std::to_string(found)) + ", not " +
                           std::to_string(expected));
}

void check_ranks(int rank, int size) {
  const stepwatch::test::TempDir dir;
  stepwatch::Run run({.dir = dir.path(),
                      .log_every = 1,
                      .sinks = {},
                      .exchange = stepwatch::mpi_exchange(MPI_COMM_WORLD)});
  // Enough intervals at once that a message is too large to be sent eagerly.
  for (int step = 0; step < 500; ++step) {
    run.step({.loss = rank, .tokens = 10});
    MPI_Barrier(MPI_COMM_WORLD);
  }
  auto eval = run.phase("eval");
  eval.add({.loss = 2 * rank, .tokens = 1});
  eval.end();
  expect("the evaluation's loss", eval.result().value().at("eval/loss/global"), size - 1);
  const stepwatch::State state = run.state_dict();
  run.step({.loss = rank, .tokens = 10});
  run.flush();
  run.close();
  const stepwatch::Record last = run.last().value();
  expect("ranks", last.at("ranks"), size);
  expect("the local loss", last.at("loss/local"), rank);
  expect("the global loss", last.at("loss/global"), (size - 1) / 2.0);

  stepwatch::Run alone({.dir = dir / "alone", .sinks = {}, .world_size = 1});
  alone.load_state_dict(state);
  alone.step({.tokens = 1});
  alone.close();
  expect("the restored total", alone.last().value().at("tokens/total"), 5000 * size + 1);
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  try {
    check_ranks(rank, size);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  MPI_Finalize();
}
