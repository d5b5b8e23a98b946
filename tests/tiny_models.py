"""Tiny random models of real classes, with their real processor classes."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEXT = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT |= {"num_key_value_heads": 1, "vocab_size": 300, "initializer_range": 0.2}
VISION = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION |= {"image_size": 32, "patch_size": 8}


def template(image, video=""):
    return (
        "<s>{% for message in messages %}{{ message['role'] | capitalize }}: {% for part in message['content'] %}"
        "{% if part['type'] == 'image' %}" + image + "{% elif part['type'] == 'video' %}" + video + "{% else %}"
        "{{ part['text'] }}{% endif %}{% endfor %}</s>{% endfor %}Assistant:"
    )


def byte_tokenizer(**special):
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="</s>", extra_special_tokens=special
    )


def llava():
    tokenizer = byte_tokenizer(image_token="<image>")
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor = hf.LlavaProcessor(
        images, tokenizer, 8, "default", chat_template=template("<image>"), num_additional_image_tokens=1
    )
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**TEXT),
        image_token_index=tokenizer.image_token_id,
        vision_feature_layer=-1,
    )
    return hf.LlavaForConditionalGeneration(config), processor


def qwen():
    """Places pictures on three axes."""
    tokenizer = byte_tokenizer(image_token="<|image_pad|>", video_token="<|video_pad|>", start_token="<|vision_start|>")
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(min_pixels=84**2, max_pixels=112**2),
        tokenizer,
        hf.Qwen2VLVideoProcessor(min_pixels=84**2, max_pixels=112**2),
        chat_template=template("<|vision_start|><|image_pad|>\n", "<|vision_start|><|video_pad|>\n"),
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = hf.Qwen2_5_VLConfig(
        vision_config={"depth": 1, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32},
        text_config=TEXT | {"rope_parameters": rope},
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.start_token_id,
    )
    return hf.Qwen2_5_VLForConditionalGeneration(config), processor


def gemma(window=1024):
    """Attends both ways within a picture, and slides a window over the text."""
    tokenizer = byte_tokenizer(image_token="<image>", boi_token="<boi>", eoi_token="<eoi>")
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = hf.Gemma3Processor(images, tokenizer, chat_template=template("<boi>"), image_seq_length=4)
    layers = ["sliding_attention", "full_attention"]
    config = hf.Gemma3Config(
        vision_config=VISION,
        text_config=TEXT | {"head_dim": 16, "sliding_window": window, "layer_types": layers},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
    )
    model = hf.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)  # it starts blind, at zero
    return model, processor


def smolvlm():
    """Writes a video's times into the prompt, with a template of its own."""
    tokenizer = byte_tokenizer(
        image_token="<image>",
        video_token="<video>",
        fake_image_token="<fake_token_around_image>",
        global_image_token="<global-img>",
    )
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    processor = hf.SmolVLMProcessor(
        hf.SmolVLMImageProcessor(**sizes),
        tokenizer,
        hf.SmolVLMVideoProcessor(**sizes, num_frames=8, fps=1),
        image_seq_len=4,
        chat_template=template("<image>"),
    )
    config = hf.SmolVLMConfig(
        vision_config=VISION, text_config=TEXT, image_token_id=tokenizer.image_token_id, pad_token_id=None
    )
    return hf.SmolVLMForConditionalGeneration(config), processor


def llama_vision():
    """Attends to pictures across, from layers that cache no text."""
    tokenizer = byte_tokenizer(image_token="<|image|>")
    images = hf.MllamaImageProcessor(size={"height": 32, "width": 32})
    processor = hf.MllamaProcessor(images, tokenizer, chat_template=template("<|image|>"))
    vision = {name: value for name, value in VISION.items() if name != "num_attention_heads"}
    vision |= {
        "attention_heads": 2,
        "num_global_layers": 1,
        "intermediate_layers_indices": [0],
        "vision_output_dim": 32,
    }
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    config = hf.MllamaConfig(
        vision_config=vision,
        text_config=TEXT | ids | {"num_hidden_layers": 3, "cross_attention_layers": [1]},
        image_token_index=tokenizer.image_token_id,
    )
    model = hf.MllamaForConditionalGeneration(config)
    for name, weight in model.named_parameters():
        if name.endswith("gate"):  # they start shut
            torch.nn.init.ones_(weight)
    return model, processor


def video_llava():
    """Has no chat template, and a tower each for pictures and video."""
    tokenizer = byte_tokenizer(image_token="<image>", video_token="<video>")
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    processor = hf.VideoLlavaProcessor(
        hf.VideoLlavaImageProcessor(**sizes), hf.VideoLlavaVideoProcessor(**sizes), tokenizer, patch_size=8
    )
    config = hf.VideoLlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**TEXT),
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        vision_feature_layer=-1,
    )
    return hf.VideoLlavaForConditionalGeneration(config), processor


def video_llama():
    """Drops the tokens of a video that repeat from frame to frame."""
    tokenizer = byte_tokenizer(image_token="<|image_pad|>", video_token="<|video_pad|>")
    sizes = {"min_pixels": 28**2, "max_pixels": 112**2}
    processor = hf.VideoLlama3Processor(
        hf.VideoLlama3ImageProcessor(**sizes),
        tokenizer,
        hf.VideoLlama3VideoProcessor(**sizes),
        chat_template=template("<|image_pad|>\n", "<|video_pad|>\n"),
    )
    config = hf.VideoLlama3Config(
        vision_config=VISION | {"patch_size": 14},
        text_config=hf.Qwen2Config(**TEXT),
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
    )
    return hf.VideoLlama3ForConditionalGeneration(config), processor


def lfm():
    """Mixes neighbouring tokens by convolutions, which know of no mask."""
    marks = {f"image_{name}_token": f"<{name}>" for name in ("start", "end", "thumbnail")}
    tokenizer = byte_tokenizer(image_token="<image>", **marks)
    sizes = {"min_image_tokens": 4, "max_image_tokens": 8, "encoder_patch_size": 8, "tile_size": 32}
    processor = hf.Lfm2VlProcessor(hf.Lfm2VlImageProcessor(**sizes), tokenizer, chat_template=template("<image>"))
    config = hf.Lfm2VlConfig(
        vision_config=hf.Siglip2VisionConfig(**VISION, num_patches=16, vision_use_head=False),
        text_config=hf.Lfm2Config(**TEXT, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False),
        image_token_id=tokenizer.image_token_id,
        projector_hidden_size=24,
        initializer_range=0.2,
    )
    return hf.Lfm2VlForConditionalGeneration(config), processor


def _qwen3(family, text, vision, ending=""):
    marks = {f"vision_{name}_token": f"<|vision_{name}|>" for name in ("start", "end")}
    tokenizer = byte_tokenizer(image_token="<|image_pad|>", video_token="<|video_pad|>", **marks)
    sizes = {"size": {"shortest_edge": 32**2, "longest_edge": 48**2}, "patch_size": 8}
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(**sizes),
        tokenizer,
        hf.Qwen3VLVideoProcessor(**sizes),
        chat_template=template("<|vision_start|><|image_pad|><|vision_end|>") + ending,
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3], "partial_rotary_factor": 1.0}
    tower = {"depth": 1, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    config = family.config_class(
        vision_config=tower | {"patch_size": 8, "num_position_embeddings": 16, "initializer_range": 0.2} | vision,
        text_config=TEXT | {"head_dim": 16, "rope_parameters": rope} | text,
        **{f"{name}_id": getattr(tokenizer, f"{name}_id") for name in ("image_token", "video_token", *marks)},
    )
    return family(config), processor


def qwen_deep():
    """Adds the vision tower's inner features to the language model's first layers."""
    return _qwen3(hf.Qwen3VLForConditionalGeneration, {}, {"deepstack_visual_indexes": [0]})


def qwen_hybrid():
    """Has linear attention, which knows of no mask, and thinks unless it is told not to."""
    text = {"layer_types": ["linear_attention", "full_attention"]}
    text |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
    thinks = "<think>{% if enable_thinking is false %}</think>{% endif %}"
    return _qwen3(hf.Qwen3_5ForConditionalGeneration, text | {"linear_num_value_heads": 2}, {}, thinks)


def gemma4():
    """Gives each layer embeddings of its own, shares keys between layers, and caps its logits."""
    marks = {f"{name}_token": f"<{name}>" for name in ("image", "boi", "eoi", "audio", "boa", "eoa")}
    tokenizer, sizes = byte_tokenizer(**marks), {"patch_size": 4, "max_soft_tokens": 70, "pooling_kernel_size": 2}
    processor = hf.Gemma4Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(**sizes),
        tokenizer,
        hf.Gemma4VideoProcessor(**sizes),
        chat_template=template("<image>", "<|video|>"),
    )
    text = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "head_dim": 16}
    text |= {"global_head_dim": 16, "num_kv_shared_layers": 2, "final_logit_softcapping": 30.0}
    text |= {"vocab_size_per_layer_input": 300, "hidden_size_per_layer_input": 8, "initializer_range": 0.1}
    vision = {name: value for name, value in VISION.items() if name != "image_size"} | {"num_key_value_heads": 2}
    vision |= {"position_embedding_size": 160}
    config = hf.Gemma4Config(
        vision_config=vision | {"head_dim": 8, "patch_size": 4, "pooling_kernel_size": 2},
        text_config=TEXT | text | {"use_bidirectional_attention": "vision"},
        **{f"{name}_token_id": getattr(processor, f"{name}_token_id") for name in ("image", "video", "audio")},
        initializer_range=0.2,
    )
    return hf.Gemma4ForConditionalGeneration(config), processor


def mistral():
    """Has a projector that needs each picture's size."""
    tokenizer = byte_tokenizer(image_token="[IMG]", image_break_token="[IMG_BREAK]", image_end_token="[IMG_END]")
    images = hf.PixtralImageProcessor(size={"longest_edge": 32}, patch_size={"height": 4, "width": 4})
    processor = hf.PixtralProcessor(images, tokenizer, 4, 2, chat_template=template("[IMG]"))
    config = hf.Mistral3Config(
        vision_config=hf.PixtralVisionConfig(**VISION | {"patch_size": 4}),
        text_config=hf.MistralConfig(**TEXT, sliding_window=None),
        image_token_index=tokenizer.image_token_id,
    )
    return hf.Mistral3ForConditionalGeneration(config), processor


def onevision():
    """Cuts a picture into tiles, and ends each of their rows with a learnt token."""
    tokenizer, size = byte_tokenizer(image_token="<image>", video_token="<video>"), {"height": 32, "width": 32}
    grids = {"image_grid_pinpoints": [[32, 32], [32, 64], [64, 32]]}
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=size, **grids),
        tokenizer,
        hf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=16,
        vision_feature_select_strategy="full",
        chat_template=template("<image>", "<video>"),
    )
    config = hf.LlavaOnevisionConfig(
        vision_config=hf.SiglipVisionConfig(**VISION, vision_use_head=False),
        text_config=hf.Qwen2Config(**TEXT),
        image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id,
        **grids,
    )
    return hf.LlavaOnevisionForConditionalGeneration(config), processor


def paligemma():
    """Reads its whole prompt both ways, and only its answer from left to right."""
    images = hf.SiglipImageProcessor(size={"height": 32, "width": 32}, image_seq_length=16)
    processor = hf.PaliGemmaProcessor(images, byte_tokenizer(image_token="<image>"))
    config = hf.PaliGemmaConfig(
        vision_config=hf.SiglipVisionConfig(**VISION, vision_use_head=False),
        text_config=hf.GemmaConfig(**TEXT | {"vocab_size": len(processor.tokenizer), "head_dim": 16}),
        image_token_index=processor.image_token_id,
        projection_dim=32,
    )
    return hf.PaliGemmaForConditionalGeneration(config), processor


def blip():
    """An encoder-decoder, whose processor adds the picture's tokens itself."""
    processor = hf.Blip2Processor(hf.BlipImageProcessor(size={"height": 32, "width": 32}), byte_tokenizer(), 4)
    config = hf.Blip2Config(
        vision_config=VISION | {"initializer_range": 0.2},
        qformer_config={"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2},
        text_config=hf.T5Config(
            vocab_size=300, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=2, decoder_start_token_id=0
        ),
        num_query_tokens=4,
        image_token_index=processor.tokenizer.convert_tokens_to_ids("<image>"),
        initializer_range=0.2,
    )
    return hf.Blip2ForConditionalGeneration(config), processor


def bert():
    """A sentence encoder."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    return hf.BertModel(hf.BertConfig(vocab_size=300, **sizes)), byte_tokenizer()


def save(folder, build=llava):
    for part in build():
        part.save_pretrained(folder)
    return folder


def save_parts(root):
    """A tiny SigLIP and a tiny Llama, whose chat template takes only text."""
    tokenizer = byte_tokenizer()
    text = {name: VISION[name] for name in list(VISION)[:4]}
    hf.SiglipModel(hf.SiglipConfig(vision_config=VISION, text_config=text)).save_pretrained(root / "vision")
    hf.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(root / "vision")
    hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT | {"vocab_size": len(tokenizer)})).save_pretrained(root / "llm")
    tokenizer.chat_template = "{% for m in messages %}{{ '<s>' + m['content'] + '</s>' }}{% endfor %}Reply:\n\n"
    tokenizer.save_pretrained(root / "llm")
    return {"vision": root / "vision", "llm": root / "llm"}
