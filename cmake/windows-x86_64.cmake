# A toolchain that builds for Windows from Linux: Clang, with MinGW-w64's headers and libraries.
# On Debian, those are the packages clang, lld and g++-mingw-w64-x86-64-posix.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER clang++)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)

# Of MinGW-w64's two thread models, only this one has std::mutex before GCC 13.
find_program(ORTOPS_MINGW NAMES x86_64-w64-mingw32-g++-posix x86_64-w64-mingw32-g++)
if(NOT ORTOPS_MINGW)
  message(FATAL_ERROR "MinGW-w64 is missing; on Debian, install g++-mingw-w64-x86-64-posix")
endif()

# Clang does not find the folder in which Debian keeps that model's C++ library.
execute_process(COMMAND "${ORTOPS_MINGW}" -print-libgcc-file-name OUTPUT_VARIABLE libgcc
                OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(gcc_folder "${libgcc}" DIRECTORY)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${gcc_folder}/include/c++"
    "${gcc_folder}/include/c++/x86_64-w64-mingw32")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -L${gcc_folder} -pthread")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")
