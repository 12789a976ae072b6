// Stands in for Windows' bcryptprimitives.dll, which Wine 8 lacks. Packages that are written in
// Rust, such as tokenizers, take their random numbers from it.
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG size);  // Known as RtlGenRandom.

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T size) {
  return SystemFunction036(buffer, (ULONG)size);
}
