// Records four steps in the directory given, and prints their mean loss as read back from it.
#include <iostream>

#include <stepwatch/stepwatch.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  stepwatch::Run run{{.dir = argv[1]}};
  for (const double loss : {1.0, 2.0, 3.0, 4.0}) run.step({.loss = loss, .tokens = 10});
  run.close();
  std::cout << stepwatch::load(argv[1]).at("loss/global").values.back() << '\n';
}
