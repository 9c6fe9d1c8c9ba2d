// The thread that loads the host, as `pthread_create` starts it in the traced program. It is copied there, so it
// refers to nothing but the `Order` of load.rs that it is given.

.pushsection .rodata
.globl tracetap_loader, tracetap_loader_end
.hidden tracetap_loader, tracetap_loader_end
tracetap_loader:
    push rbx                            // the order
    push r12                            // the library
    push r13                            // how the lock was taken
    mov rbx, rdi
    call [rbx + {take_lock}]
    mov r13d, eax

    lea rdi, [rbx + {path}]
    mov esi, {now}
    call [rbx + {dlopen}]
    mov r12, rax
    mov rdi, [rbx + {descriptor}]
    mov eax, {close}
    syscall
    test r12, r12
    jz 2f

    mov rdi, r12
    lea rsi, [rbx + {symbol}]
    call [rbx + {dlsym}]
    test rax, rax
    jz 2f
    mov byte ptr [rbx + {outcome}], {loaded}
    call rax
    jmp 5f

2:  call [rbx + {dlerror}]
    test rax, rax
    jz 4f
    mov ecx, {error}
3:  mov dl, [rax]
    mov [rbx + rcx], dl
    inc rax
    inc ecx
    test dl, dl
    jz 4f
    cmp ecx, {error_end}
    jb 3b
4:  mov byte ptr [rbx + {outcome}], {failed}

5:  mov edi, r13d
    call [rbx + {release_lock}]
    pop r13
    pop r12
    pop rbx
    ret
tracetap_loader_end:
.popsection
