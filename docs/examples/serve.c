// Serves decoder.onnx with no Python: serve path/to/libortops.so decoder.onnx
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* api;

static void must(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(1);
}

static void decode(OrtSession* session, const OrtMemoryInfo* cpu, int64_t length) {
  float emission[] = {0, 1, 3, 0, 0, 1};
  const int64_t emission_shape[] = {1, 3, 2};
  const int64_t lengths_shape[] = {1};
  const char* input_names[] = {"emission", "lengths"};
  const char* output_names[] = {"path"};
  OrtValue* inputs[2];
  must(api->CreateTensorWithDataAsOrtValue(cpu, emission, sizeof emission, emission_shape, 3,
                                           ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &inputs[0]));
  must(api->CreateTensorWithDataAsOrtValue(cpu, &length, sizeof length, lengths_shape, 1,
                                           ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &inputs[1]));

  OrtValue* path = NULL;
  OrtStatus* status = api->Run(session, NULL, input_names, (const OrtValue* const*)inputs, 2,
                               output_names, 1, &path);
  if (status) {  // A bad request. The session stays usable.
    const char* message = api->GetErrorMessage(status);
    const char* reason = strstr(message, "CrfDecoding: ");
    printf("error: %s\n", reason ? reason : message);
    api->ReleaseStatus(status);
  } else {
    int64_t* tags;
    must(api->GetTensorMutableData(path, (void**)&tags));
    printf("path: %d %d %d\n", (int)tags[0], (int)tags[1], (int)tags[2]);
    api->ReleaseValue(path);
  }
  api->ReleaseValue(inputs[0]);
  api->ReleaseValue(inputs[1]);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s LIBRARY MODEL\n", argv[0]);
    return 2;
  }
  const char* library_path = argv[1];
  const char* model_path = argv[2];

  api = OrtGetApiBase()->GetApi(17);
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  OrtMemoryInfo* cpu;
  must(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "serve", &env));
  must(api->CreateSessionOptions(&options));
  must(api->RegisterCustomOpsLibrary_V2(options, library_path));
  must(api->CreateSession(env, model_path, options, &session));
  api->ReleaseSessionOptions(options);
  must(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu));

  decode(session, cpu, /*length=*/3);
  decode(session, cpu, /*length=*/9);  // Too long, so it is refused.

  api->ReleaseMemoryInfo(cpu);
  api->ReleaseSession(session);
  api->ReleaseEnv(env);
  return 0;
}
