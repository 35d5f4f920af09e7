// A log in the style of each known producer: 30 lines with a loss, of steps that take 2 s.
#include "importers/reported.hpp"

namespace stepwatch::test {
namespace {

struct Style {
  std::string name;
  std::string producer;
  /// Its fields are {step}, {from0}, {loss}, {clock}, {ms} and {tokens}; the last two are sums.
  std::string line;
  int steps_per_line = 1;
  double tokens_per_s = 0;
  double samples_per_s = 0;
  double mfu = 0;
  double data_s = 0;
  std::string warning{};

  std::string log() const {
    return lines_of(1, 30, [&](int n) {
      const int step = n * steps_per_line;
      return fmt::format(fmt::runtime(line), fmt::arg("step", step), fmt::arg("from0", step - 1),
                         fmt::arg("loss", loss_at(n)), fmt::arg("clock", clock_at(2 * step)),
                         fmt::arg("ms", 2000 * step), fmt::arg("tokens", 4096 * step));
    });
  }
};

std::vector<Style> styles() {
  return {
      {.name = "axlearn",
       .producer = "AXLearn",
       .line = "I0611 {clock}.104 1402 trainer.py:370] lm process   0 step {step:8}] loss={loss} "
               "aux={{}}\nI0611 {clock}.105 1402 trainer.py:370] lm process   0 step {step:8}] "
               "Average step time: 2.0 seconds",
       .steps_per_line = 100},
      {.name = "fairseq",
       .producer = "fairseq",
       .line = "2023-06-11 {clock} | INFO | train_inner | epoch 001: {step:6} / 9000 loss={loss}, "
               "ppl=40.1, wps=2048, ups=0.5, wpb=4096, bsz=8, num_updates={step}, lr=0.0005",
       .steps_per_line = 50,
       .tokens_per_s = 2048},
      {.name = "jasmine",
       .producer = "jasmine",
       .line = "Step {step}, loss: {loss}, step time: 2000.0ms"},
      {.name = "keras",
       .producer = "Keras",
       .line = "Epoch {step}/30\n1/1 [==============================] - 2s 2s/step - loss: {loss} "
               "- val_loss: 7.5",
       .warning = "is rounded to 1"},
      {.name = "lingua",
       .producer = "lingua or BLT",
       .line = "0: INFO    23-06-11 {clock}.250000 - 0:04:10 - step: {step}  acc: 0  loss: {loss}  "
               "grad: 1.2e+00  flops: 3.1e+14  wps: 2.00e+03  iter:  0.4900  data: 0.0500  lr: "
               "3.0e-04  mem: 61%  pow: 410.2 W",
       .steps_per_line = 10,
       .tokens_per_s = 2000,
       .data_s = 0.05},
      {.name = "litgpt",
       .producer = "LitGPT",
       .line = "Epoch 1 | iter {step} step {step} | loss train: {loss}, val: n/a | iter time: "
               "2000.00 ms (step)",
       .warning = "micro-batches"},
      {.name = "llm_c",
       .producer = "llm.c",
       .line = "step {step:4}/900 | loss {loss} (+0.41z)| norm 0.9120 (-0.20z)| lr 3.00e-04 | "
               "2000.00 ms | 41.5% bf16 MFU | 2048 tok/s",
       .tokens_per_s = 2048,
       .mfu = 0.415},
      {.name = "maxtext",
       .producer = "MaxText",
       .line = "completed step: {from0}, seconds: 2.000, TFLOP/s/device: 120.5, Tokens/s/device: "
               "2048.0, total_weights: 4096, loss: {loss}",
       .tokens_per_s = 2048},
      {.name = "megatron",
       .producer = "Megatron",
       .line = " [2023-06-11 {clock}] iteration {step:8}/    9000 | consumed samples: 512 | "
               "elapsed time per iteration (ms): 2000.0 | learning rate: 3.0E-04 | global batch "
               "size:    64 | lm loss: {loss} | loss scale: 1.0 | number of nan iterations:   0 |",
       .steps_per_line = 10,
       .samples_per_s = 32},
      {.name = "megatron_deepspeed",
       .producer = "Megatron",
       .line = " iteration {step:8}/    9000 | consumed samples: 512 | consumed tokens: {tokens} | "
               "elapsed time per iteration (s): 2.00 | global batch size:    64 | lm loss: {loss} "
               "| samples per second: 32.0 | TFLOPs: 140.1 |",
       .steps_per_line = 10,
       .tokens_per_s = 2048},
      {.name = "metric_logger",
       .producer = "the MetricLogger of DETR and DeiT",
       .line = "Epoch: [0]  [{from0:2}/30]  eta: 0:12:01  lr: 0.0001  loss: {loss} (9.1)  loss_ce: "
               "0.4 (0.5)  time: 2.0000  data: 0.0500  max mem: 7012",
       .data_s = 0.05},
      {.name = "mlperf",
       .producer = "MLPerf",
       .line = R"(:::MLLOG {{"time_ms": 16864920{ms:05}, "key": "tracked_stats", "value": )"
               R"({{"reduced_train_loss": {loss}}}, "metadata": {{"step": {step}}}}})"},
      {.name = "mmengine",
       .producer = "mmengine or mmcv",
       .line = "06/11 {clock} - mmengine - INFO - Epoch(train)  [1][{step:4}/1500]  lr: 1.0e-02  "
               "eta: 3:10:00  time: 2.0000  data_time: 0.0500  memory: 4100  loss: {loss}  "
               "loss_cls: 0.3",
       .steps_per_line = 50,
       .data_s = 0.05},
      {.name = "modded_nanogpt",
       .producer = "modded-nanogpt",
       .line = "step:{step}/900 train_loss:{loss} train_time:{ms}ms step_avg:1700.00ms"},
      {.name = "nanogpt",
       .producer = "nanoGPT or a descendant",
       .line = "iter {step}: loss {loss}, time 2000.00ms, mfu 33.00%",
       .steps_per_line = 10,
       .mfu = 0.33},
      {.name = "build_nanogpt",
       .producer = "nanoGPT or a descendant",
       .line = "step {from0:5} | loss: {loss} | lr 6.0e-04 | norm: 1.1 | dt: 2000.00ms | tok/sec: "
               "2048.00",
       .tokens_per_s = 2048},
      {.name = "nemo",
       .producer = "NeMo",
       .line = "Training epoch 0, iteration {from0}/899 | lr: 0.0001 | global_batch_size: 64 | "
               "global_step: {from0} | reduced_train_loss: {loss} | train_step_timing in s: 2.0"},
      {.name = "olmo",
       .producer = "OLMo",
       .line = "2023-06-11 {clock}.100\thost:0\tolmo.train:900\tINFO\t[step={step}/900]\n"
               "    train/CrossEntropyLoss={loss}\n    throughput/device/tokens_per_second=2,048\n"
               "    throughput/device/batches_per_second=0.5000",
       .tokens_per_s = 2048},
      {.name = "opennmt",
       .producer = "OpenNMT",
       .line = "[2023-06-11 {clock},100 INFO] Step {step}/ 9000; acc:  41.00; ppl: 12.50; xent: "
               "{loss}; lr: 0.00100; 5100/4900 tok/s;     12 sec",
       .steps_per_line = 50},
      {.name = "pytorch_examples",
       .producer = "a PyTorch example",
       .line = "2023-06-11 {clock} Train Epoch: 1 [{step}/1920 (3%)]\tLoss: {loss}",
       .steps_per_line = 64,
       .warning = "count samples"},
      {.name = "pytorch_imagenet",
       .producer = "PyTorch's ImageNet example",
       .line = "Epoch: [0][{step}/300]\tTime  2.000 ( 2.400)\tData  0.050 ( 0.300)\tLoss {loss} "
               "(6.9e+00)\tAcc@1  12.50 ( 10.00)",
       .steps_per_line = 10,
       .data_s = 0.05},
      {.name = "swin",
       .producer = "Swin Transformer",
       .line = "[2023-06-11 {clock} tiny] (main.py 222): INFO Train: [0/300][{from0}/30]\teta "
               "0:10:00 lr 0.000001\ttime 2.0000 (2.4000)\tloss {loss} (6.9)\tmem 9100MB"},
      {.name = "timm",
       .producer = "timm",
       .line = "Train: 0 [{from0:4}/30 (  7%)]  Loss: {loss} (6.90)  Time: 2.000s,   32.00/s  "
               "(2.400s,   26.67/s)  LR: 1.000e-05  Data: 0.050 (0.300)",
       .samples_per_s = 32,
       .data_s = 0.05},
      {.name = "torchtitan",
       .producer = "torchtitan",
       .line = "[rank0]:[titan] 2023-06-11 {clock},120 - root - INFO - \x1b[31mstep: {step:2}  "
               "\x1b[32mloss: {loss}  \x1b[33mmemory: 41.20GiB(52.05%)  \x1b[34mtps: 2,048  "
               "tflops: 310.11  mfu: 31.00%\x1b[39m",
       .steps_per_line = 10,
       .tokens_per_s = 2048,
       .mfu = 0.31},
      {.name = "torchtnt",
       .producer = "TorchTNT",
       .line = R"({{"step": {step}, "loss": {loss}, )"
               R"json("Train Iteration Time (seconds)": 1.95, )json"
               R"json("Time Wait For Batch (Train)": 0.05}})json",
       .data_s = 0.05},
      {.name = "transformers",
       .producer = "the transformers Trainer",
       .line = " 10%|#         | {step}/300 [00:20<09:00,  2.00s/it]\n"
               "{{'loss': {loss}, 'grad_norm': 1.5, 'learning_rate': 5e-05, 'epoch': 0.25}}",
       .steps_per_line = 10},
  };
}

TEST(Keras, ASpikeCountsOnlyIfItOutlastsTheEpochsRunningMean) {
  const auto kinds = [](int high_steps) {
    const std::string log = lines_of(0, 999, [&](int n) {
      const double loss = n >= 600 && n < 600 + high_steps ? 4 : 1 + (n % 7) / 100.0;
      return (n % 20 == 0 ? fmt::format("Epoch {}/50\n", n / 20 + 1) : "") +
             fmt::format("{}/20 [====] - 1s 50ms/step - loss: {}", n % 20 + 1, loss);
    });
    return Reported(log).kinds();
  };
  EXPECT_EQ(kinds(5), std::vector<std::string>{});
  EXPECT_EQ(kinds(20), std::vector<std::string>{"loss_spike"});
}

TEST(Keras, AResumeFromAnEarlierEpochIsARestart) {
  const auto epochs = [](int first, int last) {
    return lines_of(first, last, [](int n) {
      return fmt::format("Epoch {}/30\n80/80 [====] - 4s 50ms/step - loss: {}", n, loss_at(n));
    });
  };
  const Reported report(epochs(1, 18) + epochs(15, 30));
  EXPECT_EQ(report.run.steps, 30 * 80);
  EXPECT_EQ(report.run.attempts, 2);
  EXPECT_EQ(report.loss().values, Reported(epochs(1, 30)).loss().values);
}

TEST(Keras, ACoarsePaceAndACountOfSamplesAreWarnedOf) {
  const auto log = [](std::string_view pace) {
    return lines_of(1, 9, [&](int n) {
      return fmt::format("Epoch {}/9\n800/800 [====] - 9s {}/step - loss: {}", n, pace, loss_at(n));
    });
  };
  EXPECT_EQ(Reported(log("11ms")).warnings, "");
  EXPECT_TRUE(says(Reported(log("1s")).warnings, "off by up to 50%"));
  EXPECT_TRUE(says(Reported(log("2ms")).warnings, "off by up to 25%"));
  EXPECT_TRUE(says(Reported("Train on 800 samples\n" + log("11ms")).warnings, "count samples"));
}

class KnownProducer : public testing::TestWithParam<Style> {};

TEST_P(KnownProducer, GivesItsStepsLossesAndFigures) {
  const Style& style = GetParam();
  const Reported report(style.log());
  EXPECT_EQ(report.run.origin.producer, style.producer);
  EXPECT_EQ(report.run.steps, 30 * style.steps_per_line);
  ASSERT_EQ(report.loss().values.size(), 30);
  for (int n = 1; n <= 30; ++n) EXPECT_DOUBLE_EQ(report.loss().values[n - 1], loss_at(n));
  EXPECT_NEAR(report.median_s(), 2, 1e-5);
  EXPECT_NEAR(report.run.tokens_per_s.value_or(0), style.tokens_per_s, 0.01);
  EXPECT_NEAR(report.run.samples_per_s.value_or(0), style.samples_per_s, 0.01);
  EXPECT_NEAR(report.run.mfu.value_or(0), style.mfu, 1e-6);
  double data_s = 0;
  for (const auto& [name, time_s] : report.step_parts) data_s += name == "data" ? time_s : 0;
  EXPECT_NEAR(data_s, style.data_s, 1e-6);
  EXPECT_TRUE(report.findings.empty());
  EXPECT_EQ(report.warnings.empty(), style.warning.empty()) << report.warnings;
  EXPECT_TRUE(says(report.warnings, style.warning));
}

TEST_P(KnownProducer, IsNotMisledByOtherLines) {
  const Style& style = GetParam();
  if (style.line.starts_with('{')) return;
  const Reported report("warmup_steps: 700\ndecay starts at step: 8000 frac: 0.1\ngpus 0,1\n" +
                        style.log() + "saved 3 files in 41 s\n");
  EXPECT_EQ(report.run.steps, 30 * style.steps_per_line);
  EXPECT_EQ(report.run.attempts, 1);
  EXPECT_EQ(report.loss().values, Reported(style.log()).loss().values);
  EXPECT_NEAR(report.median_s(), 2, 1e-5);
}

INSTANTIATE_TEST_SUITE_P(, KnownProducer, testing::ValuesIn(styles()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace stepwatch::test
